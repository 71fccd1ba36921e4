"""Save a corrected model, or a study's original one."""

import json
from importlib import metadata
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from detox_core.base import jobs
from detox_core.base.text import listing
from detox_core.base.version import __version__
from detox_core.correction import Correction
from detox_core.errors import DetoxError
from detox_core.evaluation.change import Change
from detox_core.evaluation.evaluator import Evaluator
from detox_core.evaluation.trial import Trial
from detox_core.models import learnt
from detox_core.models.saved_model import bundle, rule_scores


class Corrected(Protocol):
    """What saving needs of a `Result`."""

    @property
    def trial(self) -> Trial: ...
    @property
    def strength(self) -> float: ...
    def settings(self) -> dict[str, Any]: ...
    def change(self) -> Change: ...


Subject = Corrected | Evaluator  # A study stands for its original, uncorrected model.

_README = """# A model saved by Detox

{what}

    detox predict THIS_FOLDER --data PATH --out predictions.csv

or, from Python:

    import detox_core
    detox_core.load("THIS_FOLDER"{module}).predict(data)

`detox.json` holds the class names, preprocessing, settings, digests of the data and the original model,
and the test split's figures before and after, with 95% intervals. They describe that data only:
audit the model again wherever it is used.
"""
_WEIGHTS_NOTE = """
## In your own serving code

{drop_in}
{loading}
`weights.safetensors` and `additions.safetensors` are for Detox alone. The first may hold the biased
network, so it does not load under your keys.
"""
_LOADING = f"""
    model.load_state_dict(safetensors.torch.load_file("{bundle.DROP_IN}"), strict=True)
"""


def parts(subject: Subject) -> tuple[Evaluator, Correction, float]:
    """The study, the correction and its strength."""
    if isinstance(subject, Evaluator):
        return subject, Correction(), 0.0
    return subject.trial.evaluator, subject.trial.correction, subject.strength


def learnt_record(subject: Subject) -> learnt.Record | None:
    """Any row outside the test split may have shaped a correction, or a threshold chosen by sensitivity."""
    study = parts(subject)[0]
    samples, is_fitted = study.samples, subject is not study or study.spec.sensitivity is not None
    rows = samples.splits != "test" if is_fitted else samples.splits == "train"
    return learnt.record(samples, study.predictor, np.flatnonzero(rows | study.learnt))


def saving_obstacle(subject: Subject) -> str | None:
    """Why it cannot be saved for new data, if it cannot."""
    evaluator, correction, _ = parts(subject)
    if evaluator.samples.hard_predictions and correction.thresholds is not None:
        return (
            "This rule flips predicted classes at random, so it cannot be saved for new data. Save the study "
            "or its table of predictions, which repeat these decisions, or give a column of scores."
        )
    if evaluator.model is None and evaluator.predictor.inputs and not evaluator.predictor.portable:
        return "This model is an export already. Save the study, or correct the model that it was made from."
    return None


def program_obstacle(subject: Subject, onnx: bool = False) -> str | None:
    """Why there can be no torch.export file, or no ONNX file, if there cannot."""
    kind = "An ONNX file" if onnx else "A torch.export file"
    evaluator, correction, _ = parts(subject)
    if reason := saving_obstacle(subject):
        return reason
    if evaluator.model is None:
        why = evaluator.predictor.why_uncut
        return f"{kind} needs the model itself, and {why}. Save the rule instead."
    if correction.needs_groups:
        return f"{kind} takes only pictures, and this correction needs each picture's group. Save it instead."
    return bundle.lacks_onnx() if onnx else None


def saved_files(subject: Subject, *, with_drop_in: bool = True) -> dict[str, bytes]:
    if reason := saving_obstacle(subject):
        raise DetoxError(reason)
    evaluator, correction, strength = parts(subject)
    samples, model = evaluator.samples, evaluator.model
    jobs.report("Saving the model", 0, 1)
    manifest: dict[str, Any] = {
        "saved_with": {"detox": __version__},
        "target": evaluator.spec.target,
        "classes": list(samples.classes),
        "positive": int(samples.positive),
        "digests": {
            "data": samples.digest,
            "model": model.network.digest if model else evaluator.predictor.digest,
        },
        "seed": evaluator.spec.seed,
        "groups": {
            column: [float(edge) for edge in samples.bins[column]] if column in samples.bins else None
            for column in evaluator.grouping().columns
        },
        "merges": evaluator.spec.merges,
        "thresholds": _thresholds(correction, strength),
        "learnt": learnt_record(subject),
        "scores": None,
        "network": None,
    }
    if evaluator.spec.white:
        manifest["white"] = evaluator.spec.white
    if (point := evaluator.operating_point).bar is not None:
        manifest["operating_point"] = vars(point) | {"scale": samples.require_task().score_scale}
    tensors: bundle.Files = {}
    if (program := evaluator.predictor.portable) and (preprocessing := evaluator.predictor.preprocessing):
        manifest["network"] = {
            "architecture": None,
            "program": program,
            "input_shape": list(preprocessing.shape),
            "preprocessing": preprocessing.to_dict(),
        }
    elif model is None:
        manifest["scores"] = rule_scores.describe(samples)
    else:
        from detox_core.models.saved_model.packing import pack

        manifest["network"], tensors = pack(model, correction, strength, evaluator.spec.image_size)
        libraries = ["torch", "torchvision", "timm"]
        libraries += ["transformers"] if str(model.arch).startswith("transformers/") else []
        manifest["saved_with"] |= {name: metadata.version(name) for name in libraries}
        if with_drop_in:
            files, note = _drop_in(subject, json.dumps(manifest["learnt"]))
            manifest["drop_in"], tensors = {"files": list(files), "note": note}, {**tensors, **files}
    manifest |= _account(subject)
    return bundle.sealed(manifest, tensors, _readme(manifest, correction))


def _drop_in(subject: Subject, record: str) -> tuple[bundle.Files, str]:
    from detox_core.storage.export.drop_in import drop_in

    evaluator, correction, strength = parts(subject)
    try:
        files, note = drop_in(evaluator, correction, strength, record)
    except DetoxError as error:
        return {}, f"There are no drop-in weights for this correction. {error}"
    if (point := evaluator.operating_point).bar is not None:
        positive = evaluator.samples.classes[evaluator.samples.positive]
        note += (
            f" The operating point is not in the weights: answer “{positive}” where its probability is above "
            f"{point.threshold:.6g}."
        )
    return files, note


def serving_notes(path: Path) -> list[str]:
    """What a saved model offers the user's own serving code."""
    drop_in = None if bundle.is_onnx(path) else bundle.read(path)[0].get("drop_in")
    return [drop_in["note"]] if drop_in else []


def _thresholds(correction: Correction, strength: float) -> dict[str, Any]:
    rule = correction.thresholds
    by_group = rule.by_group.items() if rule else ()
    return {
        "common": np.multiply(strength, rule.common).tolist() if rule else 0.0,
        "by_group": [
            {"group": list(key), "threshold": np.multiply(strength, value).tolist()}
            for key, value in by_group
        ],
    }


def _account(subject: Subject) -> dict[str, Any]:
    if isinstance(subject, Evaluator):
        audit = subject.audit("test")
        settings = {"method": "original", "layer": None, "strength": 0.0, "needs_groups": False}
        metrics, notes = {"before": audit.to_dict(), "after": audit.to_dict()}, list[str](audit.warnings)
    else:
        settings, metrics = subject.settings(), subject.change().to_dict()
        notes = subject.trial.notes("test") + list(subject.trial.evaluator.audit("test").warnings)
    return {"settings": settings, "metrics": {"split": "test"} | metrics, "notes": notes}


def _readme(manifest: dict[str, Any], correction: Correction) -> str:
    network, settings = manifest["network"], manifest["settings"]
    what = f"Corrected by {settings['method']} at strength {settings['strength']:g}."
    if settings["method"] == "original":
        what = "The original model, with no correction."
    if network is None:
        what += " It is a rule on a column of scores, and holds no network."
    if point := manifest.get("operating_point"):
        positive = manifest["classes"][manifest["positive"]]
        what += f" It answers “{positive}” for scores above {point['threshold']:.6g}."
    if correction.needs_groups:
        what += (
            " It must be told each picture's group whenever it predicts: give it a table with the columns "
        )
        what += f"{listing(manifest['groups'])}. Add any that was discovered or labelled in Detox yourself."
    if network is not None and "program" in network:
        what += " It is a rule on a program's answers. The program is not stored: name it with --model FILE."
        return _README.format(what=what, module=", FILE")
    own = network is not None and network["architecture"] is None
    if own:
        what += " The module's code is not stored, so name it with --arch FILE.py:NAME."
    text = _README.format(what=what, module=", module" if own else "")
    if drop_in := manifest.get("drop_in"):
        loading = _LOADING * (bundle.DROP_IN in drop_in["files"])
        text += _WEIGHTS_NOTE.format(drop_in=drop_in["note"], loading=loading)
    return text
