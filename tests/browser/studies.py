"""Small studies that the shared server opens by their address."""

import numpy as np
import pandas as pd
import timm
import torch
from PIL import Image
from scipy.special import expit

from detox_core.live import studies as live
from detox_core.spec import Spec
from tests.builders import seeded

SMALL_DEMO = Spec(sample=360)


def at(path, spec):
    """The address of a page, perhaps with a query, on this study."""
    live.remember(spec)
    return f"{path}{'&' if '?' in path else '?'}study={spec.key}"


def scores(folder, rows=400):
    """Scores that run high in one of three regions."""
    random = np.random.default_rng(0)
    ill, region = random.random(rows) < 0.5, random.choice(["north", "south", "west"], rows)
    table = {
        "ill": np.where(ill, "yes", "no"),
        "region": region,
        "sex": random.choice(["female", "male"], rows),
        "score": expit(3 * ill - 1.5 + 1.5 * (region == "west") + random.normal(size=rows)),
    }
    pd.DataFrame(table).to_csv(folder / "labels.csv", index=False)
    return Spec(data=folder / "labels.csv", target="ill", positive="yes", groups="region", scores="score")


def many_classes(folder, classes=8, rows=320):
    """Patches of colour, and a tiny network whose head tells most of them apart."""
    random = np.random.default_rng(0)
    labels, site = np.arange(rows) % classes, random.integers(2, size=rows)
    colours = random.random((classes, 3))[labels] + random.normal(0, 0.08, (rows, 3)) + 0.1 * site[:, None]
    pixels = (colours[:, None, None] + random.normal(0, 0.05, (rows, 32, 32, 3))).clip(0, 1)
    names = [f"{row}.png" for row in range(rows)]
    for name, picture in zip(names, (255 * pixels).astype(np.uint8), strict=True):
        Image.fromarray(picture).save(folder / name)
    table = {"file": names, "kind": [f"kind {label}" for label in labels], "site": np.array(["a", "b"])[site]}
    pd.DataFrame(table).assign(sex=random.choice(["f", "m"], rows)).to_csv(folder / "labels.csv", index=False)

    network = seeded(lambda: timm.create_model("test_resnet", num_classes=classes))
    with torch.no_grad():
        maps = network.forward_features(torch.tensor(2 * pixels - 1).float().permute(0, 3, 1, 2))
        features = network.forward_head(maps, pre_logits=True).numpy()
        head = np.linalg.lstsq(features, 6 * np.eye(classes)[labels], rcond=1e-3)[0]
        network.fc.weight.copy_(torch.tensor(head.T))
    torch.save(network.state_dict(), folder / "model.pt")
    model = {"model": str(folder / "model.pt"), "arch": "test_resnet", "image_size": 32}
    return Spec(data=folder / "labels.csv", target="kind", groups="site", **model)
