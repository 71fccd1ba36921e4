// Runs in every tab before the dashboard does. It notes tracebacks, and tells when the page is at rest.
window.exceptionsShown = new Set();
new MutationObserver(() => {
  for (const box of document.querySelectorAll("[data-testid=stException]"))
    window.exceptionsShown.add(box.textContent);
}).observe(document, { childList: true, subtree: true });

// The first field with this number in a protobuf message: an integer, or the bytes of a text or message.
function field(bytes = [], number) {
  let at = 0;
  const integer = (scale = 1) => (bytes[at] & 127) * scale + (bytes[at++] & 128 ? integer(128 * scale) : 0);
  while (at < bytes.length) {
    const tag = integer(), head = integer();
    const value = tag & 7 ? bytes.subarray(at, (at += head)) : head;
    if (tag >> 3 === number) return value;
  }
}
const text = bytes => new TextDecoder().decode(bytes);

// Field numbers in Streamlit's messages.
const RERUN = 11, FRAGMENT = 5, IS_POLL = 6;
const METADATA = 2, RUN = 6, FRAGMENTS = 2, STARTED = 4, FINISHED = 6, EARLY_FOR_RERUN = 2;

// Pages poll their background work, so the run that follows a click need not be the answer to it.
let asked = null, isRunning = false, typedAt = -Infinity, quietLooks = 0;

function hear({ data }) {
  const message = new Uint8Array(data), ending = field(message, FINISHED);
  quietLooks = 0;
  if (field(message, STARTED)) {
    const run = field(field(message, METADATA), RUN);
    if (!field(run, FRAGMENTS) || (asked && text(run).includes(asked))) asked = null;
    isRunning = true;
  } else if (ending !== undefined && ending !== EARLY_FOR_RERUN) {
    isRunning = false;
    // The server drops a request for a fragment that a whole run has just removed.
    if (asked && !field(field(field(message, METADATA), RUN), FRAGMENTS)) asked = null;
  }
}

const send = WebSocket.prototype.send;
WebSocket.prototype.send = function (message) {
  const request = field(message, RERUN);
  if (request && !field(request, IS_POLL) && asked !== "") asked = text(field(request, FRAGMENT));
  this.addEventListener("message", hear);
  return send.call(this, message);
};
addEventListener("keydown", () => (typedAt = performance.now()), true);

// Counts looks and not time, which also passes while a busy machine keeps the browser waiting.
window.looksAtRest = afresh => {
  const isBusy =
    asked !== null ||
    isRunning ||
    performance.now() < typedAt + 200 || // A slider holds back a value that was typed.
    !document.querySelector("[data-testid=stApp][data-test-script-state=notRunning]") ||
    !document.querySelector("[data-testid=stMain] h1, [data-testid=stException]") ||
    document.querySelector("[data-testid=stProgress], [data-testid=stSkeleton], [data-stale=true], [data-ahead]");
  return (quietLooks = isBusy || afresh ? 0 : quietLooks + 1);
};
