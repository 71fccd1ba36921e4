"""The convolutional VAE, on pictures in [-1, 1]: its loss, its training, and its errors on a test fold."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from detox_core.base import jobs
from detox_core.base.device import chosen_device, layout_on, using
from detox_core.errors import DetoxError
from detox_core.models.formats import published
from detox_core.spec import Spec
from detox_core.studies.reconstruction.analysis import MEASURES
from detox_core.studies.reconstruction.data import ToneData
from detox_core.studies.reconstruction.plan import PERCEPTUAL, Plan, VaeSettings
from detox_core.studies.reconstruction.runs import LOSSES, Run

REPOSITORIES = {"resnet18": "timm/resnet18.a1_in1k", "vgg19": "timm/vgg19.tv_in1k"}
_LOG_VARIANCE_RANGE = (-20.0, 10.0)
_WARM_UP_STEPS = 100
_LAST_RATE = 0.1
_SCORED_AT_ONCE = 64


@dataclass(frozen=True)
class _Design:
    patch: int  # the side of the squares of pixels that enter and leave as one position
    widths: tuple[int, ...]  # the stem's, then one for each halving
    latent_channels: int
    batch_norm: bool
    first_log_variance: float  # below 0, noise does not drown the picture in the first steps


_DESIGNS = {
    "small": _Design(2, (16, 32, 64), 16, batch_norm=False, first_log_variance=-4.0),
    "published": _Design(1, (64, 128, 256, 512, 1024), 128, batch_norm=True, first_log_variance=0.0),
}


class _Block(nn.Module):
    def __init__(self, before: int, after: int, *, stride: int = 1, batch_norm: bool) -> None:
        super().__init__()
        norm = nn.BatchNorm2d if batch_norm else nn.Identity
        middle = min(before, after)
        self.branch = nn.Sequential(
            nn.Conv2d(before, middle, 3, stride, 1),
            norm(middle),
            nn.ELU(),
            nn.Conv2d(middle, after, 3, 1, 1),
            norm(after),
        )
        self.shortcut = nn.Conv2d(before, after, stride, stride)

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        return nn.functional.elu(self.branch(maps) + self.shortcut(maps))


class Vae(nn.Module):
    def __init__(self, name: str, generator: torch.Generator) -> None:
        super().__init__()
        design = _DESIGNS[name]
        widths, patch, norm = design.widths, design.patch, design.batch_norm
        self._first_log_variance = design.first_log_variance
        # Built without values, since the layers would draw theirs from the global generator.
        with torch.device("meta"):
            self.encoder = nn.Sequential(
                nn.Conv2d(3, widths[0], patch + 2, patch, 1),
                *(_Block(a, b, stride=2, batch_norm=norm) for a, b in pairwise(widths)),
                _Block(widths[-1], widths[-1], batch_norm=norm),
                nn.Conv2d(widths[-1], 2 * design.latent_channels, 1),
            )
            self.decoder = nn.Sequential(
                nn.Conv2d(design.latent_channels, widths[-1], 1),
                _Block(widths[-1], widths[-1], batch_norm=norm),
                *(
                    nn.Sequential(nn.Upsample(scale_factor=2), _Block(a, b, batch_norm=norm))
                    for a, b in pairwise(widths[::-1])
                ),
                nn.Conv2d(widths[0], 3 * patch**2, 3, 1, 1),
                nn.PixelShuffle(patch),
                nn.Tanh(),
            )
        self.to_empty(device="cpu")
        for layer in self.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.reset_parameters()
            elif isinstance(layer, nn.Conv2d) and layer.bias is not None:
                nn.init.normal_(layer.weight, std=0.7 * layer.weight[0].numel() ** -0.5, generator=generator)
                nn.init.zeros_(layer.bias)

    def encode(self, pictures: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The latent mean and log variance, each (pictures, channels, height, width)."""
        mean, log_variance = self.encoder(pictures).chunk(2, dim=1)
        return mean, (log_variance + self._first_log_variance).clamp(*_LOG_VARIANCE_RANGE)


def kl_divergence(mean: torch.Tensor, log_variance: torch.Tensor) -> torch.Tensor:
    """From the standard normal, as a mean over latent elements. A sum would rescale its weight."""
    return 0.5 * (mean.square() + log_variance.exp() - 1 - log_variance).mean()


class PerceptualLoss(nn.Module):
    """The mean squared difference in the features of a frozen ImageNet network, averaged over layers."""

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, name: str) -> None:
        super().__init__()
        try:
            loaded = published.read_published(Spec(model=REPOSITORIES[name]), 2)
        except DetoxError as error:
            raise DetoxError(
                f"The perceptual network ({PERCEPTUAL[name]}) is not at hand, so nothing was trained: "
                f"{error.notice.text}",
                "Check the network and the hub's cache, or set {perceptual} to none: it needs no download.",
            ) from error
        net: Any = loaded.module
        self._normalises = name != "vgg19"
        if name == "vgg19":
            # As published: every convolution before its ReLU, which must therefore not work in place.
            layers = nn.Sequential(*(nn.ReLU() if isinstance(own, nn.ReLU) else own for own in net.features))
            ends = [place + 1 for place, layer in enumerate(layers) if isinstance(layer, nn.Conv2d)]
            self.stages = nn.ModuleList(layers[start:end] for start, end in pairwise([0, *ends]))
        else:
            stem = nn.Sequential(net.conv1, net.bn1, net.act1)
            self.stages = nn.ModuleList([stem, nn.Sequential(net.maxpool, net.layer1), net.layer2])
        self.register_buffer("mean", torch.tensor(loaded.preprocessing.mean).view(3, 1, 1))
        self.register_buffer("std", torch.tensor(loaded.preprocessing.std).view(3, 1, 1))
        self.eval().requires_grad_(False)

    def forward(self, made: torch.Tensor, original: torch.Tensor) -> torch.Tensor:
        pairs = zip(self._features(made), self._features(original), strict=True)
        return torch.stack([nn.functional.mse_loss(*pair) for pair in pairs]).mean()

    def _features(self, pictures: torch.Tensor) -> Iterator[torch.Tensor]:
        """The published loss, with VGG19, has no ImageNet normalisation."""
        maps = ((pictures + 1) / 2 - self.mean) / self.std if self._normalises else pictures
        for stage in self.stages:
            yield (maps := stage(maps))


class Trainer:
    """Holds what the runs share: the perceptual network, and the pixels of the sorted `rows`."""

    def __init__(
        self, data: ToneData, settings: VaeSettings, rows: np.ndarray, device: str | None = None
    ) -> None:
        self._table, self._settings, self._device = data.table, settings, chosen_device(device)
        self._perceptual, self._layout = None, layout_on(self._device, torch.channels_last)
        if settings.perceptual != "none":
            self._perceptual = PerceptualLoss(settings.perceptual)
            with using(self._device):
                self._perceptual.to(self._device, memory_format=self._layout)  # type: ignore[call-overload]
        self._rows, self._pixels = rows, data.pixels(rows, settings.image_size)

    def train(
        self, plan: Plan, dark_share: float, repeat: int, on_epoch: Callable[[pd.DataFrame], None]
    ) -> Run:
        started = time.perf_counter()
        training_rows, gallery_rows = plan.training_rows(dark_share, repeat), plan.gallery_rows[repeat]
        # The mixes of one repeat start from the same weights, so that only their pictures differ.
        seed = np.random.default_rng([self._settings.seed, 1, repeat]).integers(2**63)
        vae, curve = self._fit(training_rows, torch.Generator().manual_seed(int(seed)), on_epoch)
        with torch.no_grad():
            measures = self._score(vae.eval(), plan.test_rows[repeat])
            with using(self._device):
                made = vae.decoder(vae.encode(self._batch(gallery_rows))[0]).cpu()
        return Run(
            dark_share=dark_share,
            repeat=repeat,
            curve=curve,
            pictures=self._table.iloc[plan.test_rows[repeat]]
            .reset_index(drop=True)
            .assign(fold=repeat, **measures),
            training_rows=training_rows,
            gallery_rows=gallery_rows,
            originals=self._bytes(gallery_rows),
            reconstructions=((made + 1) * 127.5).round().byte().permute(0, 2, 3, 1).numpy(),
            seconds=time.perf_counter() - started,
            device=self._device.type,
        )

    def _fit(
        self, rows: np.ndarray, generator: torch.Generator, on_epoch: Callable[[pd.DataFrame], None]
    ) -> tuple[Vae, pd.DataFrame]:
        settings = self._settings
        vae = Vae(settings.network, generator)
        with using(self._device):
            vae.to(self._device, memory_format=self._layout)  # type: ignore[call-overload]
        optimiser = torch.optim.Adam(vae.parameters(), foreach=True)
        weights = torch.tensor([1, settings.kl_weight, settings.perceptual_weight])
        batches = max(1, round(len(rows) / settings.batch_size))
        steps, lines = settings.epochs * batches, []
        for epoch in range(settings.epochs):
            shuffled = rows[torch.randperm(len(rows), generator=generator).numpy()]
            sums = torch.zeros(len(LOSSES))
            for step, batch in enumerate(np.array_split(shuffled, batches), epoch * batches):
                jobs.report("Training", step, steps)
                optimiser.param_groups[0]["lr"] = settings.learning_rate * _rate(step, steps)
                with using(self._device):
                    terms = self._losses(vae, self._batch(batch), generator)
                    loss = terms @ weights.to(self._device)
                    optimiser.zero_grad()
                    loss.backward()
                    torch.nn.utils.clip_grad_value_(vae.parameters(), 1.0)
                    optimiser.step()
                    sums += torch.cat([loss[None], terms]).detach().cpu() * len(batch)
            if not sums.isfinite().all():
                raise DetoxError(f"Training broke down in epoch {epoch + 1}. Use a lower learning rate.")
            lines.append((epoch + 1, *(sums / len(rows)).tolist()))
            on_epoch(curve := pd.DataFrame(lines, columns=["epoch", *LOSSES]))
        return vae, curve

    def _losses(self, vae: Vae, pictures: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
        """The pixel, KL and perceptual terms, unweighted."""
        mirrored = torch.rand(len(pictures), 1, 1, 1, generator=generator).to(self._device) < 0.5
        pictures = torch.where(mirrored, pictures.flip(3), pictures)
        pictures = pictures.contiguous(memory_format=self._layout)
        mean, log_variance = vae.encode(pictures)
        noise = torch.randn(mean.shape, generator=generator).to(self._device)
        made = vae.decoder(mean + (log_variance / 2).exp() * noise)
        pixel = torch.nn.functional.mse_loss(made, pictures)
        perceptual = self._perceptual(made, pictures) if self._perceptual else torch.zeros_like(pixel)
        return torch.stack([pixel, kl_divergence(mean, log_variance), perceptual])

    def _score(self, vae: Vae, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Each picture's measures, decoding the latent mean."""
        parts = []
        for start in range(0, len(rows), _SCORED_AT_ONCE):
            jobs.report("Scoring", start, len(rows))
            with using(self._device):
                pictures = self._batch(rows[start : start + _SCORED_AT_ONCE])
                mean, log_variance = vae.encode(pictures)
                # Halved, because errors are reported for pixels in [0, 1].
                error = (vae.decoder(mean) - pictures) / 2
                flat_error = (pictures.mean(dim=(2, 3), keepdim=True) - pictures) / 2
                maps = error.square(), (log_variance / 2).exp(), flat_error.square()
                parts.append(torch.stack([values.mean(dim=(1, 2, 3)) for values in maps]).cpu())
        if not (measures := torch.cat(parts, dim=1).double()).isfinite().all():
            raise DetoxError("Training broke down in its last step. Use a lower learning rate.")
        return dict(zip(MEASURES, measures.numpy(), strict=True))

    def _bytes(self, rows: np.ndarray) -> np.ndarray:
        return self._pixels[np.searchsorted(self._rows, rows)]

    def _batch(self, rows: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(self._bytes(rows)).to(self._device).permute(0, 3, 1, 2) / 127.5 - 1


def _rate(step: int, steps: int) -> float:
    """The share of the full learning rate: a linear warm-up, then a cosine down to a tenth."""
    warm_up = min(_WARM_UP_STEPS, math.ceil(steps / 10))
    if step < warm_up:
        return (step + 1) / warm_up
    return _LAST_RATE + (1 - _LAST_RATE) * (1 + math.cos(math.pi * (step - warm_up) / (steps - warm_up))) / 2
