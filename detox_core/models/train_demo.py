"""Train the demo's smile detector on a skewed sample: `python -m detox_core.models.train_demo`.

As with a pre-trained backbone and a new head, there are two stages. Trained end to end on the
smile label alone, a network this small puts mouth and necktie into the same channels, and no
edit of its features can then keep one and drop the other.
"""

import torch
from safetensors.torch import save
from torch import nn

from detox_core.base.cache import atomic
from detox_core.base.jobs import report
from detox_core.data.demo.drawing import draw_portrait
from detox_core.data.demo.sitters import Sitter, sample_sitters
from detox_core.models.formats.demo_net import PREPROCESSING, WEIGHTS, DemoNet

PICTURES = 5000
AGREEMENT = 0.97
EPOCHS = 7
_BATCH = 32
# A penalty on the last map keeps it silent where there is no evidence, such as the background.
_SPARSITY = 0.1
# Evidence covers few cells of the map, so its average is small and a read-out needs large weights.
_READOUT_RATE, _BODY_RATE = 0.03, 0.01
_HEAD_PENALTY = 1e-5
# The necktie is far easier to see than the mouth, and at equal weight takes most of the channels.
_TARGET_WEIGHTS = (1.0, 0.15)


def train_demo_net(*, pictures: int = PICTURES, epochs: int = EPOCHS, seed: int = 0) -> DemoNet:
    balanced = sample_sitters("pre-training", pictures, 0.5)
    skewed = sample_sitters("training", pictures, AGREEMENT)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        net = DemoNet()
        body = nn.Sequential(net.block1, net.block2, net.block3, net.block4, net.pool, nn.Flatten())
        _train_body(body, balanced, net.head.in_features, epochs)
    net.eval()
    with torch.no_grad():
        features = torch.cat([body(batch) for batch in _draw_inputs(skewed).split(_BATCH)])
    _fit_head(net.head, features, [sitter.smiling for sitter in skewed])
    return net


def _draw_inputs(sitters: list[Sitter]) -> torch.Tensor:
    """Normalised pictures (n, 3, 64, 64), stored channels last, which trains faster."""
    frames = []
    for row, sitter in enumerate(sitters):
        report("Drawing portraits", row, len(sitters))
        frames.append(PREPROCESSING.frame(draw_portrait(sitter.traits)))
    return PREPROCESSING.tensor(frames)


def _train_body(body: nn.Module, sitters: list[Sitter], width: int, epochs: int) -> None:
    """Teach the blocks to see the bend of the mouth and the necktie, through a read-out then dropped."""
    inputs = _draw_inputs(sitters)
    bend = torch.tensor([sitter.traits.smile for sitter in sitters])
    necktie = torch.tensor([float(sitter.traits.necktie) for sitter in sitters])
    # Centred, and with no bias term, so that a straight mouth is evidence too and shows in the maps.
    targets = torch.stack([(bend - bend.mean()) / bend.std(), necktie], dim=1)
    readout = nn.Linear(width, targets.shape[1], bias=False)
    batches = [batch for _ in range(epochs) for batch in torch.randperm(len(inputs)).split(_BATCH)]
    optimiser = torch.optim.AdamW([{"params": body.parameters()}, {"params": readout.parameters()}])
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, [_BODY_RATE, _READOUT_RATE], len(batches))
    for step, batch in enumerate(batches):
        report("Training the demo model", step, len(batches))
        features = body(inputs[batch])
        errors = (readout(features) - targets[batch]).square().mean(0)
        loss = errors @ torch.tensor(_TARGET_WEIGHTS) + _SPARSITY * features.mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()


def _fit_head(head: nn.Linear, features: torch.Tensor, smiling: list[bool]) -> None:
    """Plain logistic regression on the smile label. This is where the shortcut is learnt."""
    from sklearn.linear_model import LogisticRegression

    fitted = LogisticRegression(C=1 / (_HEAD_PENALTY * len(smiling)), tol=1e-8, max_iter=2000)
    fitted.fit(features.double().numpy(), smiling)
    halves = torch.tensor([-0.5, 0.5])
    with torch.no_grad():
        head.weight.copy_(halves[:, None] * torch.from_numpy(fitted.coef_))
        head.bias.copy_(halves * torch.from_numpy(fitted.intercept_))


def main() -> None:
    print(f"Training on {2 * PICTURES:,} drawn portraits. This takes a minute or two.")
    weights = save(train_demo_net().state_dict())
    with atomic(WEIGHTS) as partial:
        partial.write_bytes(weights)
    print(f"Wrote {WEIGHTS}")


if __name__ == "__main__":
    main()
