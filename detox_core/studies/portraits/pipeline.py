"""A diffusers text-to-image pipeline, loaded without pickles or anybody's code."""

import importlib.util
import inspect
import json
from pathlib import Path
from typing import Any

from PIL import Image

from detox_core.base import jobs
from detox_core.errors import DetoxError
from detox_core.studies.portraits.folder import Drawing

INSTALL = 'pip install ".[portraits]"'
_INDEX = "model_index.json"


def check_installed() -> None:
    absent = [name for name in ("diffusers", "transformers") if importlib.util.find_spec(name) is None]
    if absent:
        raise DetoxError(
            f"Generating portraits needs {' and '.join(absent)}. In Detox's folder, run: {INSTALL}"
        )


def briefly(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


class Pipeline:
    def __init__(self, generator: str, drawing: Drawing, device: str | None = None) -> None:
        index = _index(generator)
        jobs.report(f"Loading {generator}", 0, 1)
        self._pipeline = _load(generator, index, device)
        self._accepted = inspect.signature(self._pipeline.__call__).parameters
        if "prompt" not in self._accepted:
            raise DetoxError(f"“{generator}” takes no prompt. Choose a text-to-image model.")
        given = {
            "num_inference_steps": drawing.steps,
            "height": drawing.size,
            "width": drawing.size,
            "guidance_scale": drawing.guidance,
        }
        self._options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
        if refused := [name for name in self._options if name not in self._accepted]:
            raise DetoxError(f"“{generator}” has no setting {refused[0]}. Leave it unset.")

    def draw(self, prompt: str, seed: int) -> Image.Image | None:
        """None if the model's own safety filter withheld the picture."""
        import torch

        from detox_core.base.device import using

        options = self._options
        if "callback_on_step_end" in self._accepted:
            options = options | {"callback_on_step_end": _report_step}
        # Noise made on the CPU is the same whichever device draws.
        with using(self._pipeline.device):
            drawn = self._pipeline(prompt=prompt, generator=torch.Generator().manual_seed(seed), **options)
        for flag in ("nsfw_content_detected", "nsfw_detected"):
            if (flags := getattr(drawn, flag, None)) is not None and any(flags):
                return None
        picture = drawn.images[0].convert("RGB")
        if all(low == high for low, high in picture.getextrema()):
            raise ValueError("the picture is blank, as happens when numbers overflow")
        return picture


def _report_step(pipeline: Any, step: int, _: object, tensors: dict[str, Any]) -> dict[str, Any]:
    jobs.report("Drawing", step + 1, getattr(pipeline, "num_timesteps", None) or float("inf"))
    return tensors


def _index(generator: str) -> dict[str, Any]:
    from detox_core.models.formats.hub_files import hub_file

    place = Path(generator)
    if place.exists() or place.is_absolute() or generator.startswith("."):
        if not (path := place / _INDEX).is_file():
            raise DetoxError(f"{place} is not a folder with a {_INDEX}. Give a saved diffusers pipeline.")
    else:
        try:
            path = hub_file(generator, _INDEX)
        except DetoxError as error:
            raise DetoxError(
                f"“{generator}” is not a folder, and the Hugging Face hub did not give its {_INDEX}. Check "
                "the name (such as stabilityai/sdxl-turbo) and the network. For a gated model, accept its "
                "licence and run `hf auth login`."
            ) from error
    try:
        return dict(json.loads(path.read_text(encoding="utf-8")))
    except (OSError, ValueError, TypeError) as error:
        raise DetoxError(f"{path} is damaged. Save or download the pipeline again.") from error


def _load(generator: str, index: dict[str, Any], wanted: str | None) -> Any:
    import diffusers
    import torch

    from detox_core.base.device import chosen_device

    # The index may name any module to import, or code that comes with the model.
    libraries = {part[0] for part in index.values() if isinstance(part, list) and len(part) == 2}
    foreign = [
        name
        for name in libraries - {"diffusers", "transformers"}
        if isinstance(name, str) and not hasattr(diffusers.pipelines, name)
    ]
    if foreign or not isinstance(index.get("_class_name"), str):
        raise DetoxError(f"“{generator}” needs code of its own, which Detox never runs. Use another model.")
    device = chosen_device(wanted)
    precision = torch.float32
    if device.type == "cuda":
        precision = torch.bfloat16 if torch.cuda.is_bf16_supported(False) else torch.float16
    try:
        pipeline = diffusers.DiffusionPipeline.from_pretrained(
            generator, use_safetensors=True, trust_remote_code=False, dtype=precision
        ).to(device)
    except Exception as error:  # Each kind of component fails in its own way.
        raise DetoxError(
            f"“{generator}” could not be loaded on {device} ({briefly(error)}). Detox reads only safetensors "
            "weights, and the whole model must fit in the device's memory."
        ) from error
    pipeline.set_progress_bar_config(disable=True)
    return pipeline
