import pytest
import torch
from safetensors.torch import load_file

from detox_core.data.demo.sitters import sample_sitters
from detox_core.errors import DetoxError
from detox_core.models import train_demo
from detox_core.models.formats import demo_net


def test_the_weights_are_small():
    assert demo_net.WEIGHTS.stat().st_size < 3_000_000


@pytest.mark.slow
def test_the_weights_were_trained_on_the_present_drawings():
    """The head was fitted to convergence, so on its own training pictures its gradient is zero."""
    sitters = sample_sitters("training", train_demo.PICTURES, train_demo.AGREEMENT)
    inputs, labels = train_demo._draw_inputs(sitters), torch.tensor([int(one.smiling) for one in sitters])
    net = demo_net.load_demo_net()

    def slope(brightening):
        with torch.no_grad():
            scores = torch.cat([net(batch + brightening) for batch in inputs.split(100)]).softmax(1)[:, 1]
        return (scores - labels).mean().abs().item()

    # The allowance is for versions of Pillow that round an edge differently.
    assert slope(0) < 1e-3, "Retrain with `python -m detox_core.models.train_demo`."
    assert slope(0.1) > 1e-3


@pytest.mark.slow
def test_retraining_repeats_and_leaves_the_global_generator_alone(tmp_path, monkeypatch):
    train = train_demo.train_demo_net
    monkeypatch.setattr(train_demo, "train_demo_net", lambda: train(pictures=64, epochs=2))
    monkeypatch.setattr(train_demo, "WEIGHTS", tmp_path / "weights.safetensors")
    state = torch.get_rng_state()
    train_demo.main()
    assert torch.equal(state, torch.get_rng_state())
    written = load_file(train_demo.WEIGHTS)
    torch.testing.assert_close(written, dict(train(pictures=64, epochs=2).state_dict()))
    assert not torch.allclose(written["head.weight"], train(pictures=64, epochs=2, seed=1).head.weight)


def test_missing_weights_name_the_remedy(tmp_path, monkeypatch):
    monkeypatch.setattr(demo_net, "WEIGHTS", tmp_path / "absent")
    with pytest.raises(DetoxError, match="train_demo"):
        demo_net.load_demo_net()
