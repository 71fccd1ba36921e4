// A slider that swaps in the server's frames while it is held. It works out nothing but which frame to show.
export default function ({ parentElement, data, setStateValue }) {
  const live = ((window.detoxSliders ??= {})[data.name] ??= {});

  function show() {
    const stage = document.querySelector(`.dx-live[data-name="${data.name}"]`);
    const frame = stage?.dataset.view === live.view && live.frames?.[live.stop];
    if (!frame || stage.dataset.stop === String(live.stop)) return;
    stage.dataset.stop = live.stop;
    stage.innerHTML = frame;
  }

  if (data.frames) {
    Object.assign(live, { view: data.view, frames: data.frames });
    return show();
  }

  const box = parentElement.querySelector(".dx-slider");
  const [title, output, input] = box.children;
  const tell = text => input.setAttribute("aria-valuetext", (output.textContent = text));
  Object.assign(input, { min: data.low, max: data.high, step: data.step });
  input.setAttribute("aria-label", (title.textContent = data.label));
  box.title = data.help;

  // An answer to an earlier move must not pull the slider from under the hand.
  if (!box.dataset.ahead || (!live.unsent && data.seen === live.sent)) {
    delete box.dataset.ahead;
    live.stop = undefined;
    input.value = data.value;
    tell(data.text);
  }
  input.oninput = () => {
    live.stop = Math.round((input.value - data.low) / data.step);
    live.unsent = box.dataset.ahead = true;
    tell(data.texts[live.stop]);
    show();
  };
  input.onchange = input.onpointerup = () => {
    if (!live.unsent) return;
    live.unsent = false;
    setStateValue("moved", { value: Number(input.value), id: (live.sent = `${Date.now()}-${live.stop}`) });
  };

  // That answer also redraws the stage, which then has to catch up with the hand again.
  live.watcher?.disconnect();
  (live.watcher = new MutationObserver(show)).observe(document.body, { childList: true, subtree: true });
}
