"""Train the demo's smile detector on a skewed sample: `python -m detox_core.models.train_demo`."""

import numpy as np
import torch
from PIL import Image
from safetensors.torch import save
from torch.nn import functional

from detox_core.cache import atomic
from detox_core.data.demo import Sitter, sample_sitters
from detox_core.data.portraits import draw_portrait
from detox_core.jobs import report
from detox_core.models.demo_net import IMAGE_SIZE, MEAN, STD, WEIGHTS, DemoNet

PICTURES = 8000
AGREEMENT = 0.97
EPOCHS = 8
_BATCH = 64
# A penalty on the last map keeps it silent where there is no evidence, such as the background.
_SPARSITY = 0.3
# Evidence covers few cells of the map, so its average is small and the head needs large weights.
_HEAD_RATE, _BODY_RATE = 0.1, 0.01


def train_demo_net(*, pictures: int = PICTURES, epochs: int = EPOCHS, seed: int = 0) -> DemoNet:
    """A network taught only to tell smiles from neutral faces. It is never told about neckties."""
    sitters = sample_sitters("training", pictures, AGREEMENT)
    inputs = _draw_inputs(sitters)
    labels = torch.tensor([int(sitter.smiling) for sitter in sitters])
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        net = DemoNet()
        batches = [batch for _ in range(epochs) for batch in torch.randperm(pictures).split(_BATCH)]

    body = torch.nn.Sequential(net.block1, net.block2, net.block3, net.block4)
    optimiser = torch.optim.AdamW([{"params": body.parameters()}, {"params": net.head.parameters()}])
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, [_BODY_RATE, _HEAD_RATE], len(batches))
    for step, batch in enumerate(batches):
        report("Training the demo model", step, len(batches))
        features = net.pool(body(inputs[batch])).flatten(1)
        loss = functional.cross_entropy(net.head(features), labels[batch]) + _SPARSITY * features.mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return net.eval()


def _draw_inputs(sitters: list[Sitter]) -> torch.Tensor:
    """Normalised pictures (n, 3, 64, 64), stored channels last, which trains faster."""
    pixels = np.empty((len(sitters), IMAGE_SIZE, IMAGE_SIZE, 3), np.float32)
    for row, sitter in enumerate(sitters):
        report("Drawing portraits", row, len(sitters))
        pixels[row] = draw_portrait(sitter.traits).resize((IMAGE_SIZE, IMAGE_SIZE), Image.Resampling.BICUBIC)
    return (
        torch.from_numpy(pixels)
        .div_(255)
        .sub_(torch.tensor(MEAN))
        .div_(torch.tensor(STD))
        .permute(0, 3, 1, 2)
    )


def main() -> None:
    print(f"Training on {PICTURES:,} drawn portraits. This takes a minute or two.")
    weights = save(train_demo_net().state_dict())
    with atomic(WEIGHTS) as partial:
        partial.write_bytes(weights)
    print(f"Wrote {WEIGHTS}")


if __name__ == "__main__":
    main()
