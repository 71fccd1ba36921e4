"""DetoxAI on the reference task, in a process of its own: detoxai_run.py TABLE MODEL OUT [METHOD...]"""

import itertools
import json
import logging
import sys
import time
from pathlib import Path

import pandas as pd
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import models, transforms

PREPARE = transforms.Compose(
    [
        transforms.Resize((128, 128), transforms.InterpolationMode.BICUBIC),
        transforms.ToTensor(),
        transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ]
)


class Faces(Dataset):
    def __init__(self, table):
        self.rows = list(table.itertuples())

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        row = self.rows[index]
        with Image.open(row.file) as picture:
            pixels = PREPARE(picture.convert("RGB"))
        return pixels, torch.tensor(int(row.older == "yes")), torch.tensor(int(row.gender == "male"))


class MethodStarts(logging.Handler):
    """One call runs every method, so its log is what tells their times apart."""

    def __init__(self):
        super().__init__()
        self.times = []

    def emit(self, record):
        if "= Running method " in record.getMessage():
            self.times.append(time.perf_counter())
        elif record.levelno >= logging.ERROR:
            print(record.getMessage(), file=sys.stderr)


def stay_offline(event, _):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise PermissionError("The benchmark does not use the network.")


def main(table, checkpoint, out, *methods):
    sys.addaudithook(stay_offline)
    import detoxai

    torch.manual_seed(0)
    table, model = pd.read_csv(table), models.resnet18(num_classes=2)
    model.load_state_dict(torch.load(checkpoint, weights_only=True))
    fit, test = (DataLoader(Faces(table[table.split == name]), batch_size=32) for name in ("fit", "test"))
    methods, starts = list(methods or detoxai.get_supported_methods()), MethodStarts()
    log = logging.getLogger("detoxai.core.interface")
    log.setLevel(logging.INFO)
    log.addHandler(starts)
    results = detoxai.debias(model.eval(), fit, methods=methods, test_dataloader=test, num_of_classes=2)
    # The last method's time would include the original's evaluation, so it has none.
    seconds = {
        name: end - start
        for name, (start, end) in zip(methods[:-1], itertools.pairwise(starts.times), strict=True)
    }
    metrics = {name: result.get_all_metrics()["all"] for name, result in results.items()}
    Path(out).write_text(json.dumps({"version": detoxai.__version__, "seconds": seconds, "metrics": metrics}))


if __name__ == "__main__":
    main(*sys.argv[1:])
