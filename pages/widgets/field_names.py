"""What a remedy calls each setting on a page, where the terminal names its flag."""

from detox_core.methods.registry import all_options

_LABELS = {
    "data": "Label table, folder or zip",
    "target": "Target",
    "positive": "Positive class",
    "groups": "Groups",
    "model": "Model",
    "arch": "Architecture",
    "image_size": "Image size",
    "outputs": "Outputs",
    "scores": "Column of scores",
    "threshold": "Threshold",
    "sensitivity": "Sensitivity",
    "seed": "Seed",
    "image_column": "Image column",
    "images_folder": "Folder or zip of pictures",
    "split_column": "Split column",
    "split_role": "Role of",
    "identity_column": "Identity column",
    "bins": "Bin edges",
    "merge": "Merge",
    "filter": "Keep only",
    "sample": "Rows for a quick look",
    "skew": "Rows that follow the skew",
    "method": "Method",
    "layer": "Layer",
    "strength": "Strength",
    "real": "Real photographs",
    "estimates": "Columns of estimates",
    "brackets": "Age brackets",
    "tone": "Tone column",
    "light": "Light",
    "dark": "Dark",
    "condition": "Diagnosis columns",
} | {name: option.title for name, option in all_options().items()}
FIELDS = {setting: f"“{label}”" for setting, label in _LABELS.items()}
