"""Tiny models in the formats that people publish, each with a head that leans on the planted badge."""

import numpy as np
import torch
import transformers as library
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers

from detox_core.models.linear import Scaler, logistic
from tests.builders import planted_dataset, seeded

PHRASES = ("a dim band", "a bright band")
_BLOCKS = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
_VISION = _BLOCKS | {"image_size": 16, "patch_size": 4, "initializer_range": 0.1}
_TEXT = _BLOCKS | {"vocab_size": 8, "max_position_embeddings": 6, "eos_token_id": 0, "bos_token_id": 0}
_SQUARE, _COVER = {"height": 16, "width": 16}, {"shortest_edge": 18}
# Each family's configuration, and a processor that differs from the others'.
FAMILIES = {
    "vit": (_VISION, "ViT", {"size": _SQUARE, "do_normalize": False}),
    "swin": (
        {
            "image_size": 16,
            "patch_size": 2,
            "embed_dim": 16,
            "depths": [1, 1],
            "num_heads": [1, 2],
            "window_size": 2,
        },
        "DeiT",
        {"size": {"height": 19, "width": 19}, "crop_size": _SQUARE},
    ),
    "convnext": (
        {
            "patch_size": 2,
            "num_stages": 2,
            "hidden_sizes": [12, 32],
            "depths": [1, 1],
            "initializer_range": 0.2,
        },
        "ConvNext",
        {"size": {"shortest_edge": 16}, "crop_pct": 0.84},
    ),
    "resnet": (
        {"embedding_size": 16, "hidden_sizes": [32, 64], "depths": [1, 1], "layer_type": "basic"},
        "ViT",
        {
            "size": {"height": 16, "width": 20},
            "do_rescale": False,
            "image_mean": [99] * 3,
            "image_std": [50] * 3,
        },
    ),
    "dinov2": (_VISION, "Bit", {"size": _COVER, "crop_size": _SQUARE, "rescale_factor": 1 / 128}),
    "clip": (
        {"vision_config": _VISION, "text_config": _TEXT, "projection_dim": 32},
        "CLIP",
        {"size": _COVER, "crop_size": _SQUARE},
    ),
    "siglip": ({"vision_config": _VISION, "text_config": _TEXT}, "Siglip", {"size": _SQUARE}),
}
ZERO_SHOT = ("clip", "siglip")


def processor_of(family):
    return getattr(library, f"{FAMILIES[family][1]}ImageProcessorPil")(**FAMILIES[family][2])


def _tokenizer():
    words = {word: number for number, word in enumerate(["[PAD]", "[UNK]", "a", "dim", "bright", "band"])}
    plain = Tokenizer(models.WordLevel(words, "[UNK]"))
    plain.pre_tokenizer = pre_tokenizers.Whitespace()
    return library.PreTrainedTokenizerFast(
        tokenizer_object=plain, pad_token="[PAD]", unk_token="[UNK]", model_input_names=["input_ids"]
    )


def _entering(layer, run):
    seen = []
    with layer.register_forward_pre_hook(lambda _, args: seen.append(args[0])):
        run()
    return seen[0]


@torch.no_grad()
def write_model(folder, family, labels=("yes", "no")):
    """A classifier's first output is for bright bands, which is not the order of the study's classes."""
    dataset, processor = planted_dataset(), processor_of(family)
    rows = dataset.rows("train")[:300]
    pixels = processor([dataset.pictures.open(row) for row in rows], return_tensors="pt")[
        "pixel_values"
    ].float()
    config = library.AutoConfig.for_model(family, **FAMILIES[family][0], id2label=dict(enumerate(labels)))
    if family in ZERO_SHOT:
        model = seeded(lambda: library.AutoModel.from_config(config))
        seen = torch.nn.functional.normalize(model.get_image_features(pixels).pooler_output).double()
        signs = torch.from_numpy(2.0 * dataset.labels[rows] - 1)
        towards = torch.linalg.solve(seen.T @ seen + torch.eye(32), seen.T @ signs).float()
        tokens = _tokenizer()(list(PHRASES), padding="max_length", max_length=6, return_tensors="pt")
        last = model.text_projection if family == "clip" else model.text_model.head
        texts = _entering(last, lambda: model.get_text_features(**tokens))
        last.weight.copy_((texts.pinverse() @ torch.stack([-towards, towards])).T)
        model.logit_scale.fill_(3)
        getattr(model, "logit_bias", torch.zeros(1)).fill_(-2)
        _tokenizer().save_pretrained(folder)
    else:
        model = seeded(lambda: library.AutoModelForImageClassification.from_config(config))
        # With no bias before its first LayerNorm, as no trained one has, it would jump at a blank picture.
        first = next(part for part in model.modules() if isinstance(part, torch.nn.Conv2d))
        if first.bias is not None:
            first.bias.copy_(torch.linspace(-0.5, 0.5, len(first.bias)))
        last = [part for part in model.classifier.modules() if isinstance(part, torch.nn.Linear)][-1]
        features = _entering(last, lambda: model(pixels)).numpy()
        scaler = Scaler(features)
        head = scaler.fold(*logistic(scaler(features), 1 - dataset.labels[rows], np.ones(len(rows)), 0.1))
        for own, fitted in zip(last.parameters(), head, strict=True):
            own[:2] = torch.from_numpy(fitted)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


@torch.no_grad()
def library_logits(folder, files, **options):
    """What the library itself makes of a folder and some picture files."""
    processor = library.AutoImageProcessor.from_pretrained(folder, backend="pil")
    pixels = processor([Image.open(file) for file in files], return_tensors="pt", **options)["pixel_values"]
    if library.AutoConfig.from_pretrained(folder).model_type not in ZERO_SHOT:
        stretch = {"interpolate_pos_encoding": True} if options else {}
        model = library.AutoModelForImageClassification.from_pretrained(folder)
        return model(pixels.float(), **stretch).logits.numpy()
    tokenizer = library.AutoTokenizer.from_pretrained(folder)
    tokens = tokenizer(list(PHRASES), padding="max_length", max_length=6, return_tensors="pt")
    return library.AutoModel.from_pretrained(folder)(pixel_values=pixels, **tokens).logits_per_image.numpy()
