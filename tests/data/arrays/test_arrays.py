"""`detox_core.audit`, against Fairlearn and against the other ways in."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from fairlearn import metrics as fairlearn
from scipy.special import softmax
from sklearn.metrics import accuracy_score, precision_score, roc_auc_score

from detox_core import DetoxError, Spec, Study, audit
from detox_core.metrics.counts import ODDS
from detox_core.present.readable import audit_headlines
from tests.pages.test_setup_page import start

Y, G = np.tile([0, 0, 1, 1], 10), np.tile(["a", "b"], 20)
P = np.random.default_rng(0).random(40)


def figures(found):
    return json.loads(json.dumps(found.to_dict()))


@pytest.mark.slow
def test_arrays_a_table_the_command_line_and_the_page_agree(frame, tmp_path, detox):
    frame = frame.assign(person_id=np.arange(600) // 2)
    frame.loc[:4, "score"], frame.loc[5:7, "ill"], frame.loc[8:19, "age"] = np.nan, None, None
    frame.to_csv(path := tmp_path / "labels.csv", index=False)
    spec = Spec(data=path, target="ill", groups=("region", "age"), scores="score")
    with pytest.warns(UserWarning, match="kept 592.*3 because the target is empty|5 because the score"):
        found = audit(
            labels=frame["ill"].tolist(),
            scores=frame["score"].to_numpy(),
            groups=frame[["region", "age"]],
            identities=frame["person_id"].to_numpy(),
        )
    expected = figures(found)
    assert (found.n, found.left_out, "8 left out" in repr(found)) == (592, 8, True)
    assert found.intake.excluded["row"].tolist() == list(range(8))
    assert figures(Study(spec).audit()) == expected
    assert figures(Study(frame, target="ill", groups=["region", "age"], scores="score").audit()) == expected
    printed = detox("audit", "--data", path, "--target", "ill", "--groups", "region,age", "--json").json()
    assert {key: printed[key] for key in expected} == expected
    page = " ".join(part.proto.body for part in start(spec, "audit").get("html"))
    assert all(headline.value in page for headline in audit_headlines(found, ODDS)[:2])
    with pytest.warns(UserWarning):
        alone = audit(labels=frame["ill"], scores=frame["score"], groups=frame[["region", "age"]])
    assert figures(alone) != expected  # The identities were in use.


@pytest.mark.parametrize("threshold", [0.5, 0.3])
@pytest.mark.slow
def test_fairlearn_agrees(frame, threshold):
    labels, groups = (frame["ill"] == "yes").to_numpy(int), frame[["region", "age"]]
    scores = frame["score"].round(1).to_numpy()  # Many lie on the threshold itself.
    said = (scores > threshold).astype(int)
    rates = {"accuracy": accuracy_score, "precision": precision_score}
    for name in ("true_positive_rate", "false_positive_rate", "selection_rate"):
        rates[name] = getattr(fairlearn, name)
    theirs = fairlearn.MetricFrame(metrics=rates, y_true=labels, y_pred=said, sensitive_features=groups)
    scored = audit(labels=labels, scores=scores, groups=groups, threshold=threshold)
    for ours in (scored, audit(labels=labels, predictions=said, groups=groups)):
        for row in ours.group_table().to_dict("records"):
            own = row | {"precision": ours.curves.precision(row["code"]).value}
            expected = theirs.by_group.loc[ours.grouping.keys[row["code"]]]
            assert [own[name] for name in rates] == pytest.approx(expected[list(rates)].tolist())
        for gap in ("equalized_odds", "demographic_parity"):
            difference = getattr(fairlearn, f"{gap}_difference")(labels, said, sensitive_features=groups)
            assert ours.gap(gap).value == pytest.approx(difference) and difference > 0.1
    assert scored.curves.auc().value == pytest.approx(roc_auc_score(labels, scores))


@pytest.mark.slow
def test_torch_is_not_imported():
    program = """import sys, detox_core
found = detox_core.audit(labels=[0, 0, 1, 1] * 9, scores=[0.1, 0.6, 0.7, 0.8] * 9, groups=["a", "b"] * 18)
print(found, found.summary(), found.to_dict(), found._repr_html_()[:0])
assert found.gap("equalized_odds").value == 1 and "torch" not in sys.modules"""
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)


@pytest.mark.parametrize(
    "form",
    [
        {"labels": Y.tolist(), "scores": tuple(P), "groups": G.tolist()},
        {"labels": torch.tensor(Y), "scores": torch.tensor(P, requires_grad=True)[:, None]},
        {"labels": list(torch.tensor(Y)), "scores": list(torch.tensor(P)), "groups": G.astype("S")},
        {"labels": Y.astype(bool), "scores": P.astype(">f4"), "groups": pd.Categorical(G), "positive": 1},
        {"labels": Y.astype(float), "scores": np.column_stack([1 - P, P]), "groups": {"site": G}},
        {"scores": pd.DataFrame({"p_1": P, "p_0": 1 - P}), "groups": [pd.Series(G, name="split")]},
        {"scores": np.log(np.column_stack([1 - P, P])) + 9 * P[:, None] - 5, "groups": pa.array(G)},
        {"scores": np.log(P / (1 - P)), "labels": pd.Series(Y, dtype="Int8"), "groups": G[:, None]},
        {"scores": None, "predictions": P > 0.5},
        {"labels": 2 * Y - 1, "scores": np.column_stack([1 - P, P]), "classes": [-1, 1]},
        {"scores": None, "predictions": (P > 0.5) * 1, "classes": ["well", "ill"]},
        {
            "labels": pd.Series(Y, name="y"),
            "scores": pd.Series(P, name="y"),
            "groups": pd.Series(G, name="y"),
        },
    ],
)
def test_every_form_gives_the_same_counts(form):
    expected = np.zeros((2, 2, 2), int)
    np.add.at(expected, ((G == "b") * 1, Y, (P > 0.5) * 1), 1)
    found = audit(**{"labels": Y, "scores": P, "groups": G} | form)
    assert (found.counts.tolist(), found.positive) == (expected.tolist(), 1)


def test_many_classes_keep_the_order_of_their_columns():
    random = np.random.default_rng(1)
    labels, names = random.integers(3, size=300), np.array(["fox", "cat", "dog", "bat"])
    scores, groups = softmax(random.normal(size=(300, 4)) + 2 * np.eye(4)[labels], 1), np.arange(300) % 2
    right = np.mean(scores.argmax(1) == labels)
    for given in (
        {"labels": labels, "scores": scores},  # The last class is never true.
        {"labels": labels, "scores": scores, "classes": names},
        {"labels": names[labels], "scores": scores, "classes": names},
        {"labels": names[labels], "predictions": names[scores.argmax(1)], "classes": names},
    ):
        found = audit(**given, groups=groups)
        assert (found.accuracy.value, found.every_class) == (pytest.approx(right), True)
    found = audit(labels=names[labels], scores=softmax(scores[:, [1, 2, 0]], 1), groups=groups)
    assert "read in the order 'cat', 'dog', 'fox'" in " ".join(found.intake.notes)
    with pytest.raises(DetoxError, match="which order is right"):
        audit(labels=names[labels], scores=softmax(scores[:, :3], 1), groups=groups)
    assert found.accuracy.value == np.mean(scores[:, :3].argmax(1) == labels)


def test_numbers_that_are_declared_categories_are_not_binned():
    arrays, sites = {"labels": np.tile(Y, 5), "scores": np.tile(P, 5)}, np.arange(200) // 10
    assert len(audit(**arrays, groups=pd.Categorical(sites)).counts) == 20
    with pytest.raises(DetoxError, match="amounts or codes"):
        audit(**arrays, groups=sites)
    assert len(audit(**arrays, groups=sites, read_as={"group": "amounts"}).counts) == 5


def test_an_index_names_the_rows_that_are_left_out():
    index = np.arange(140, 100, -1)
    with pytest.warns(UserWarning, match="'139'"):
        audit(labels=pd.Series(Y, index), scores=np.ma.masked_array(P, index == 139), groups=G)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"scores": P[1:]}, "39 rows in `scores`, but 40 in `labels`"),
        ({"groups": {"a": G, "b": G[1:]}}, "39 rows"),
        ({"identities": range(41)}, "41 rows"),
        ({"labels": pd.Series(Y), "groups": pd.Series(G)[::-1]}, "index of `groups` differs"),
        ({"labels": pd.Series(Y), "scores": pd.DataFrame({"p": P}, range(1, 41))}, "index of `scores`"),
        ({"groups": {"a": pd.Series(G), "b": pd.Series(G)[::-1]}}, "index"),
        ({"labels": []}, "0 rows"),
        ({"labels": "ill"}, "no data"),
        ({"labels": np.ones((40, 2))}, "one-hot"),
        ({"labels": Y * 0}, "classes"),
        ({"groups": "sex"}, "no table"),
        ({"groups": set(G)}, "a set"),
        ({"groups": None}, "all three"),
        ({"predictions": Y}, "just one"),
        ({"scores": None, "predictions": P}, "as `scores`"),
        ({"scores": None, "predictions": 2 * Y - 1}, "holds '-1'"),
        ({"scores": np.ones((40, 2, 2))}, "shape"),
        ({"scores": 100 * P}, "threshold=50"),
        ({"scores": np.where(Y, P, np.inf)}, "inf"),
        ({"labels": np.arange(40) % 3 - 1, "classes": ["a", "b", "c"]}, "holds '-1'"),
        ({"classes": ["a", "a"]}, "different name"),
        ({"threshold": "high"}, "Give a number"),
        ({"treshold": 0.3}, "no setting `treshold`"),
    ],
)
def test_bad_arrays_are_refused(change, cause):
    with pytest.raises(DetoxError, match=cause):
        audit(**{"labels": Y, "scores": P, "groups": G} | change)


@pytest.mark.parametrize("classes", [["yes", "no"], ["z", "m", "a"]])
def test_numbered_predictions_follow_classes_beside_named_labels(classes):
    numbers = np.arange(60) % len(classes)
    groups = np.repeat(["a", "b"], 30)
    found = audit(labels=np.array(classes)[numbers], predictions=numbers, groups=groups, classes=classes)
    assert found.accuracy.value == 1
