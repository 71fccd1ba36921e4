"""Classifiers and zero-shot models, built by the transformers library from its own code alone."""

import contextlib
import copy
import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn

from detox_core.base.questions import ask
from detox_core.base.text import listing
from detox_core.errors import Choice, DetoxError
from detox_core.models.formats.hub_files import NoSuchFile, at_hand, blaming_files, hub_file, settings
from detox_core.models.formats.loaded_module import LoadedModule
from detox_core.models.preprocessing import Preprocessing, sides
from detox_core.spec import Spec, size_text

ZERO_SHOT = ("clip", "siglip")
_WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_VOCABULARIES = ("tokenizer.json", "spiece.model", "vocab.json")
_WITH_VOCABULARY = ("tokenizer_config.json", "special_tokens_map.json", "merges.txt")
# Options that a config.json could use to fetch and run kernels or other code.
_UNSAFE = (
    "implementation",
    "implementation_internal",
    "kernel_config",
    "use_kernels",
    "auto_map",
    "custom_pipelines",
)
_OPTIONS: dict[str, Any] = {
    "attn_implementation": "eager",
    "dtype": torch.float32,
    "trust_remote_code": False,
}

Config = Mapping[str, Any]


def is_zero_shot(config: Config) -> bool:
    classifies = any("ForImageClassification" in name for name in config.get("architectures") or ())
    return config.get("model_type") in ZERO_SHOT and not classifies


class ZeroShot(nn.Module):
    """The picture half of CLIP or SigLIP. Each row of `classifier` is a phrase's scaled embedding."""

    def __init__(self, model: Any, phrases: int) -> None:
        super().__init__()
        self.vision_model = model.vision_model
        self.visual_projection = getattr(model, "visual_projection", nn.Identity())
        width = getattr(self.visual_projection, "out_features", model.config.vision_config.hidden_size)
        self.classifier = nn.Linear(width, phrases)

    def forward(self, pictures: torch.Tensor, interpolate_pos_encoding: bool = False) -> torch.Tensor:
        seen = self.vision_model(pictures, interpolate_pos_encoding=interpolate_pos_encoding)
        return self.classifier(nn.functional.normalize(self.visual_projection(seen.pooler_output), dim=-1))


@contextlib.contextmanager
def _library(name: str) -> Iterator[Any]:
    """transformers, kept quiet, with its failures turned into advice."""
    import transformers

    log = transformers.logging
    level, bars = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity_error()
    log.disable_progress_bar()
    try:
        with blaming_files(name):
            yield transformers
    finally:
        log.set_verbosity(level)
        if bars:
            log.enable_progress_bar()


def _harmless(config: Config) -> dict[str, Any]:
    return {
        key: _harmless(value) if isinstance(value, dict) and key != "label2id" else value
        for key, value in config.items()
        if not key.endswith(_UNSAFE)
    }


def _built_in(library: Any, name: str, config: Config) -> Any:
    """The library's configuration object."""
    kind = str(config.get("model_type"))
    if any(key.startswith("AutoModel") for key in config.get("auto_map") or ()):
        raise DetoxError(
            f"“{name}” brings code of its own, which Detox never fetches or runs.",
            "If you trust it, give its weights file as {model}, and its class as {arch}: FILE.py:NAME.",
        )
    known = kind in library.CONFIG_MAPPING and kind != "timm_wrapper"
    if not known or library.CONFIG_MAPPING[kind] not in library.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING:
        raise DetoxError(
            f"“{name}” is neither a timm model nor a kind of image classifier that transformers knows.",
            "Choose a {model} such as timm/resnet18.a1_in1k, or upgrade transformers.",
        )
    if config.get("quantization_config"):
        raise DetoxError(
            f"“{name}” is quantised.", "Give the model from before, or an ONNX file, as {model}."
        )
    return library.CONFIG_MAPPING[kind].from_dict(_harmless(config))


def _fetched(name: str) -> str:
    """The folder of the weights, with every shard in it."""
    weights = hub_file(name, *_WEIGHTS)
    if weights.suffix == ".json":
        for shard in set(settings(name, weights.name)["weight_map"].values()):
            hub_file(name, shard)
    return str(weights.parent)


def _filled(builder: Any, name: str, config: Any, *, new_head: bool = False) -> Any:
    model, report = builder.from_pretrained(
        _fetched(name), config=config, output_loading_info=True, ignore_mismatched_sizes=True, **_OPTIONS
    )
    # The library would go on with random values in their place.
    absent = sorted({*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])})
    if absent := [key for key in absent if not (new_head and key.startswith("classifier."))]:
        raise DetoxError(
            f"The weights of “{name}” do not fit its config.json: {listing(absent, 3)} is missing or of "
            "another shape.",
            "Save the model again. If its class is your own, give its weights with {arch}: FILE.py:NAME.",
        )
    # It would also drop the layers that a subclass added. A pretraining pooler takes no part in classifying.
    inside = f"{model.base_model_prefix}."
    spare = sorted(key for key in report["unexpected_keys"] if key.endswith("weight") and "pooler" not in key)
    # A backbone may bring other heads, but no more layers than its configuration has.
    if spare := [key for key in spare if not new_head or key.removeprefix(inside).startswith("encoder.")]:
        raise DetoxError(
            f"“{name}” has weights that its config.json has no place for: {listing(spare, 3)}.",
            "Give its weights file as {model}, and the class that it was trained as in {arch}: FILE.py:NAME.",
        )
    for weight in model.parameters():  # They are mapped from a file, which may be written again.
        weight.data = weight.data.clone()
    return model.eval()


def _interpolating(module: nn.Module, args: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    return args, options | {"interpolate_pos_encoding": True}


def _sized(module: nn.Module, config: Any, shape: Sequence[int]) -> nn.Module:
    """At another size than its own, a transformer must be told to stretch its position embeddings."""
    own = getattr(getattr(config, "vision_config", config), "image_size", None)
    can = "interpolate_pos_encoding" in inspect.signature(module.forward).parameters
    if can and own and list(np.resize(own, 2)) != list(shape[1:]):
        module.register_forward_pre_hook(_interpolating, with_kwargs=True)
    return module


def _preprocessing(library: Any, config: Any, spec: Spec) -> Preprocessing:
    """What the model's own processor does, as a value that exports can hold and that needs no library."""
    name, remedy = str(spec.model), "Say how its pictures are prepared, with {image_size}, {mean} and {std}."
    seeing = getattr(config, "vision_config", config)
    size, grey = getattr(seeing, "image_size", 224), getattr(seeing, "num_channels", 3) == 1
    if spec.mean and spec.std and spec.image_size:
        return Preprocessing(size, grey=grey)
    try:
        folder = hub_file(name, "preprocessor_config.json", "processor_config.json").parent
    except NoSuchFile as error:
        raise DetoxError(error.notice.text, f"Save its image processor beside it. Or: {remedy}") from error
    processor = library.AutoImageProcessor.from_pretrained(folder, use_fast=False, trust_remote_code=False)
    if own := _measured(processor, sides(size if isinstance(size, int) else tuple(size)), grey):
        if not (processor.do_resize or spec.image_size):
            text = f"The processor of “{name}” does not resize, and Detox resizes each picture. To what size?"
            usual = own.shape[1], own.shape[2]
            ask(
                "size-not-resized",
                text,
                Choice(f"The model's own, {size_text(usual)}", {"image_size": usual}),
            )
        return own
    raise DetoxError(f"Detox cannot repeat what the {type(processor).__name__} of “{name}” does.", remedy)


def _measured(processor: Any, usual: tuple[int, int], grey: bool) -> Preprocessing | None:
    """Each kind of processor reads its settings in its own way, so it is run and not read.

    Plain pictures show what it does to colours. The resizing is the one that gives its results on noise.
    """
    random, mode = np.random.default_rng(0), "L" if grey else "RGB"
    shapes = [(97, 131), (331, 280)] if processor.do_resize else [usual]
    noise = [
        Image.fromarray(random.integers(256, size=(*own, 3), dtype=np.uint8)).convert(mode) for own in shapes
    ]
    plain = [Image.new(mode, noise[0].size, colour) for colour in ("black", "white", "red")]
    black, white, red, *wanted = (
        processor(own, return_tensors="pt")["pixel_values"].float() for own in plain + noise
    )
    if (size := tuple(black.shape[2:])) != wanted[-1].shape[2:]:
        return None
    black, white, red = (own[0, :, size[0] // 2, size[1] // 2].double() for own in (black, white, red))
    std = (1 if processor.do_rescale else 255) / (white - black)
    mean, deviation = (
        tuple(float(f"{value + 0:.6g}") for value in own.tolist()) for own in (-black * std, std)
    )
    whole = replace(
        Preprocessing(size, None, Image.Resampling(processor.resample).name.lower(), mean, deviation),
        grey=grey,
        rescale=bool(processor.do_rescale),
        bgr=not grey and bool(red[0] == black[0]),
    )
    named = processor.size or {}
    likeliest = named.get("shortest_edge") or (named.get("height") or size[0], named.get("width") or size[1])
    cropped = (
        replace(whole, resize=resize, crop=crop, round_down=True)
        for resize, crop in product([likeliest, *range(max(size), 2 * max(size))], ("centre", "squash"))
    )
    for own in chain([whole], cropped):
        pairs = zip(noise, wanted, strict=True)
        if all(own.tensor([own.frame(one)]).allclose(theirs, rtol=1e-4, atol=1e-3) for one, theirs in pairs):
            return own
    return None


def _loaded(module: nn.Module, built: Any, own: Preprocessing, spec: Spec, config: Config) -> LoadedModule:
    module, arch = _sized(module, built, own.under(spec).shape), f"transformers/{config['model_type']}"
    return LoadedModule(module, own, str(spec.model), arch, _harmless(config))


def classifier(spec: Spec, config: Config, new_head: int | None) -> LoadedModule:
    """With its own head, or a blank one with `new_head` outputs."""
    name = str(spec.model)
    if new_head:
        config = {key: value for key, value in config.items() if key not in ("label2id", "architectures")}
        config |= {"id2label": {str(n): f"LABEL_{n}" for n in range(new_head)}, "problem_type": None}
    with _library(name) as library:
        built = _built_in(library, name, config)
        preprocessing = _preprocessing(library, built, spec)
        model = _filled(library.AutoModelForImageClassification, name, built, new_head=bool(new_head))
        return _loaded(model, built, preprocessing, spec, config)


def _tokens(library: Any, name: str, phrases: Sequence[str], length: int) -> Any:
    if not any(at_hand(name, filename) for filename in _VOCABULARIES):
        for filename in (*_WITH_VOCABULARY, *reversed(_VOCABULARIES)):
            with contextlib.suppress(NoSuchFile):
                hub_file(name, filename)
    folder = hub_file(name, *_VOCABULARIES).parent
    tokenizer = library.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    if long := [phrase for phrase in phrases if len(tokenizer(phrase)["input_ids"]) > length]:
        raise DetoxError(f"{listing(long, 1)} is over the model's {length} tokens.", "Shorten {phrases}.")
    # SigLIP was trained on padded phrases, and reads the last token. To CLIP the padding makes no difference.
    tokens = tokenizer(list(phrases), padding="max_length", max_length=length, return_tensors="pt")
    if len(tokens["input_ids"].unique(dim=0)) < len(phrases):
        raise DetoxError("Two of the phrases are the same to this model.", "Make {phrases} differ.")
    return {key: tokens[key] for key in ("input_ids", "attention_mask") if key in tokens}


def zero_shot(spec: Spec, config: Config, phrases: Sequence[str]) -> LoadedModule:
    """A classifier whose logits are the model's `logits_per_image` for these phrases."""
    name = str(spec.model)
    with _library(name) as library, torch.no_grad():
        built = _built_in(library, name, config)
        preprocessing = _preprocessing(library, built, spec)
        tokens = _tokens(library, name, phrases, built.text_config.max_position_embeddings)
        model = _filled(library.AutoModel, name, built)
        texts = model.get_text_features(**tokens).pooler_output
        module = ZeroShot(model, len(phrases))
        module.classifier.weight.copy_(model.logit_scale.exp() * nn.functional.normalize(texts, dim=-1))
        module.classifier.bias.fill_(float(getattr(model, "logit_bias", 0)))
        return _loaded(module, built, preprocessing, spec, config)


def resaved(
    model: Any, folder: Path, precision: str | None, labels: Sequence[str] | None, shape: Sequence[int]
) -> nn.Module:
    """Write a classifier as `save_pretrained` does, and read it back."""
    with _library(folder.name) as library:
        model = copy.deepcopy(model).to(
            {"float16": torch.half, "bfloat16": torch.bfloat16}.get(str(precision), torch.float)
        )
        for weight in model.parameters():
            weight.data = weight.data.contiguous()
        if labels:
            model.config.id2label = dict(enumerate(labels))
            model.config.label2id = {label: place for place, label in enumerate(labels)}
        model.save_pretrained(folder)
        built = _built_in(library, str(folder), settings(str(folder), "config.json"))
        return _sized(_filled(library.AutoModelForImageClassification, str(folder), built), built, shape)


def rebuild(description: Config, state: Mapping[str, torch.Tensor]) -> nn.Module:
    """The module of an export."""
    name, config = description["architecture"], description["config"]
    with _library(name) as library:
        built = _built_in(library, name, config)
        if is_zero_shot(config):
            module = ZeroShot(library.AutoModel.from_config(built, **_OPTIONS), len(state["classifier.bias"]))
        else:
            module = library.AutoModelForImageClassification.from_config(built, **_OPTIONS)
        module.load_state_dict(state)
        return _sized(module, built, description["input_shape"])
