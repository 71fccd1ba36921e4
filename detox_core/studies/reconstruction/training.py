"""Training one VAE, and scoring it on its test fold."""

import math
import time
from collections.abc import Callable

import numpy as np
import pandas as pd
import torch

from detox_core.base import jobs
from detox_core.base.device import chosen_device, layout_on, using
from detox_core.errors import DetoxError
from detox_core.studies.reconstruction.analysis import MEASURES
from detox_core.studies.reconstruction.data import ToneData
from detox_core.studies.reconstruction.network import PerceptualLoss, Vae, kl_divergence
from detox_core.studies.reconstruction.runs import LOSSES, Run
from detox_core.studies.reconstruction.sampling import Plan
from detox_core.studies.reconstruction.settings import VaeSettings

_WARM_UP_STEPS = 100
_LAST_RATE = 0.1
_SCORED_AT_ONCE = 64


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
