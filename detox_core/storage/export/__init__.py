"""What a user takes away: a saved model, a torch.export program and a per-image table."""

from detox_core.data.samples import Samples
from detox_core.models.loaders import LOADERS, Loader, in_format
from detox_core.models.predictor import Predictor


def _as_model(samples: Samples, device: str | None) -> Predictor:
    from detox_core.storage.export.as_model import load_export

    return load_export(samples, device)


# Models know nothing of storage, so an export joins the registry from here.
LOADERS["export"] = Loader(in_format("export"), _as_model)
