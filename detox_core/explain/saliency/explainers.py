"""The kinds of map, and the architectures on which each is tested."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from detox_core.base import jobs
from detox_core.explain.saliency.gradcam import About, activation_map, evidence, first_layer_needed, grad_cam
from detox_core.explain.saliency.lrp import lrp
from detox_core.explain.saliency.placing import Explainable
from detox_core.models.closed import ClosedModel
from detox_core.models.corrected import Corrected
from detox_core.models.predictor import Model, Predictor

USUAL_KIND = "cam"
PATH_STEPS = (64, 256)
_SUM_TOLERANCE = 0.05
WINDOWS_ACROSS = 6
_PIXELS_AT_ONCE = 8 * 224 * 224
_FAMILIES = {
    "the demo's network": r"demo",
    "ResNet": r"(torchvision|timm)/resnet(18|34|50|101|152)(\..*)?",
    "VGG": r"torchvision/vgg\d+(_bn)?",
    "Inception v3": r"torchvision/inception_v3",
    "DenseNet": r"torchvision/densenet\d+",
    "EfficientNet": r"(torchvision|timm)/efficientnet_b\d(\..*)?",
    "ViT": r"transformers/vit|torchvision/vit_.*|timm/vit_[a-z]+_patch(16|32)_\d+(\..*)?",
    "transformers' ResNet, ConvNeXt, Swin, DINOv2, CLIP and SigLIP": (
        r"transformers/(resnet|convnext|swin|dinov2|clip|siglip)"
    ),
}


def at_once(shape: Sequence[int]) -> int:
    """How many pictures of this shape may pass through a model together. This is what bounds the memory."""
    return max(1, min(64, _PIXELS_AT_ONCE // (shape[-2] * shape[-1])))


def classifier_of(model: Explainable) -> Callable[[torch.Tensor], torch.Tensor]:
    """From pictures to class logits, without thresholds."""
    if isinstance(model, ClosedModel):
        return model.classifier
    layers = model.segment(None, None)
    return lambda pictures: layers(model.network.prepare(pictures))


def _evidence_of(model: Explainable, about: About) -> Callable[[torch.Tensor], torch.Tensor]:
    classifier = classifier_of(model)

    def forward(pictures: torch.Tensor) -> torch.Tensor:
        jobs.report("Drawing maps", 0, 1)  # Lets Cancel act within one picture's many passes.
        return evidence(classifier(pictures), about)

    return forward


def _grad_cam(corrected: Corrected, pictures: torch.Tensor, about: About) -> torch.Tensor:
    with torch.no_grad():
        h = corrected.segment(None, first_layer_needed(corrected))(corrected.network.prepare(pictures))
    return torch.from_numpy(grad_cam(corrected, h, about))


def integrated_gradients(
    corrected: Corrected, pictures: torch.Tensor, about: About, steps: tuple[int, ...] = PATH_STEPS
) -> torch.Tensor:
    """From a blank picture of the mean colour, which is zero once normalised.

    A map that misses the change in evidence that it must sum to is made again with the next of `steps`.
    """
    from captum.attr import IntegratedGradients

    forward, pictures = _evidence_of(corrected, about), pictures.contiguous()
    with torch.no_grad():
        change = forward(pictures.clone()) - forward(torch.zeros_like(pictures[:1]))
    maps, rough = torch.zeros_like(pictures[:, 0]), torch.ones(len(pictures), dtype=torch.bool)
    for count in steps:
        if rough.any():
            shares = IntegratedGradients(forward).attribute(
                pictures[rough],
                n_steps=count,
                internal_batch_size=max(at_once(pictures.shape), len(pictures)),
            )
            maps[rough] = shares.detach().sum(dim=1).float()
            rough = (maps.sum(dim=(1, 2)) - change).abs() > _SUM_TOLERANCE * change.abs()
    return maps


def occlusion(
    model: Explainable, pictures: torch.Tensor, about: About, across: int = WINDOWS_ACROSS
) -> torch.Tensor:
    """The evidence lost when a square is blanked, averaged over the squares that cover each pixel."""
    from captum.attr import Occlusion

    channels, side = pictures.shape[1], max(2, min(pictures.shape[2:]) // across)
    lost = Occlusion(_evidence_of(model, about)).attribute(
        pictures.contiguous(),
        sliding_window_shapes=(channels, side, side),
        strides=(channels, side // 2, side // 2),
        perturbations_per_eval=max(1, at_once(pictures.shape) // len(pictures)),
    )
    return lost[:, 0]


def _lrp(corrected: Corrected, pictures: torch.Tensor, about: About) -> torch.Tensor:
    return lrp(corrected.segment(None, None), corrected.network.prepare(pictures), about)


@dataclass(frozen=True)
class Explainer:
    """`maps(corrected, pictures, about)` gives signed maps, (n, height, width)."""

    title: str
    description: str
    maps: Callable[..., torch.Tensor]
    slow: bool = False
    families: tuple[str, ...] = tuple(_FAMILIES)
    needs_layers: bool = True

    def obstacle(self, arch: str | None) -> str | None:
        """Why this kind of map is not offered for an architecture, if it is not."""
        if not self.needs_layers or any(
            re.fullmatch(_FAMILIES[family], arch or "") for family in self.families
        ):
            return None
        return f"{self.title} is not tested on {arch or 'this model'}, only on: {', '.join(self.families)}."


EXPLAINERS = {
    USUAL_KIND: Explainer(
        "Class activation", "Quick and smooth: what each area adds to the answer.", activation_map
    ),
    "grad-cam": Explainer("Grad-CAM", "Quick and coarse: the areas that the last layers rely on.", _grad_cam),
    "integrated-gradients": Explainer(
        "Integrated Gradients",
        "Slow and fine: what each pixel adds as the picture fades in from a blank one.",
        integrated_gradients,
        slow=True,
    ),
    "occlusion": Explainer(
        "Occlusion",
        "Slow and direct: how the answer moves when a square is covered.",
        occlusion,
        slow=True,
        needs_layers=False,
    ),
    "lrp": Explainer(
        "LRP",
        "Quick and fine: the answer traced back to the pixels (layer-wise relevance propagation).",
        _lrp,
        families=("the demo's network", "ResNet", "VGG"),
    ),
}


def usual_kind(predictor: Predictor) -> str:
    return USUAL_KIND if isinstance(predictor, Model) else "occlusion"


def offered(predictor: Predictor) -> tuple[list[str], list[str]]:
    """The kinds of map for a model that runs on pictures, and why the others are not offered."""
    if not isinstance(predictor, Model):
        kinds = [kind for kind, explainer in EXPLAINERS.items() if not explainer.needs_layers]
        return kinds, [f"The other kinds of map need the model itself, and {predictor.why_uncut}."]
    obstacles = {kind: explainer.obstacle(predictor.arch) for kind, explainer in EXPLAINERS.items()}
    return [kind for kind in obstacles if not obstacles[kind]], list(filter(None, obstacles.values()))
