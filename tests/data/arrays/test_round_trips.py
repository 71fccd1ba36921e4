"""What was given in memory means the same again in an export, a saved study and a second audit."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit, softmax
from torch.utils.data import DataLoader, TensorDataset

import detox_core
from detox_core import DetoxError, Study

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
N, RANDOM = 3_000, np.random.default_rng(0)
Y, SITE = RANDOM.integers(2, size=N), RANDOM.integers(14, size=N)
LOGIT = 2 * Y - 1.7 + 1.5 * (SITE % 2) + RANDOM.normal(size=N)
FEATURES = np.column_stack([LOGIT, SITE % 2]).astype(np.float32)


def head():
    module = torch.nn.Linear(2, 2)
    module.weight.data, module.bias.data = torch.tensor([[0.0, 0], [1, 0]]), torch.zeros(2)
    return module


@pytest.mark.parametrize("site", [pd.Categorical(SITE), pd.to_datetime(SITE % 2, unit="D")])
def test_a_rule_finds_its_groups_in_the_same_table_on_disk(tmp_path, site):
    table = pd.DataFrame({"y": Y, "site": site, "p": expit(LOGIT)})
    result = Study(table, target="y", groups="site", scores="p").debias()
    table.to_csv(tmp_path / "t.csv", index=False)
    found = detox_core.load(result.save(tmp_path / "rule")).predict(tmp_path / "t.csv")
    assert not found.fallbacks
    assert found.table["prediction"].tolist() == result.per_image()["prediction_after"].tolist()


def test_a_batchs_groups_are_taken_as_a_study_takes_them(tmp_path):
    result = Study(labels=Y, groups=SITE % 2, embeddings=FEATURES, module=head()).debias("group-thresholds")
    saved, batch = detox_core.load(result.save(tmp_path / "rule"), head()), torch.tensor(FEATURES)
    said = saved.predict(batch, SITE % 2).table["prediction"]
    assert said.tolist() == result.per_image()["prediction_after"].tolist()
    with pytest.raises(DetoxError, match="index"):
        saved.predict(batch, {"group": pd.Series(SITE % 2)[::-1], "other": pd.Series(Y)})


@pytest.mark.parametrize("names", [["dog", "cat", "bird"], [2, 0, 1]])
def test_one_hot_labels_meet_their_scores_by_name(names):
    labels = RANDOM.integers(3, size=N)
    logits = RANDOM.normal(size=(N, 3)) + 0.3 * np.eye(3)[labels]
    scores = pd.DataFrame(softmax(logits, axis=1), columns=names)
    found = detox_core.audit(labels=pd.get_dummies(np.array(names)[labels]), scores=scores, groups=Y)
    assert found.accuracy.value == pytest.approx((logits.argmax(axis=1) == labels).mean())


def test_a_correction_of_embeddings_knows_the_rows_that_it_learnt_from():
    arrays = {"labels": Y, "groups": SITE % 2, "embeddings": FEATURES}
    result = Study(**arrays, module=head()).debias("dfr")
    assert Study(**arrays, module=result.model).audit().counts.tolist() == result.after.counts.tolist()


def test_debias_takes_the_answer_to_its_own_question():
    loader = DataLoader(TensorDataset(*map(torch.tensor, (FEATURES[:, None, None], Y, SITE))), 256)
    model = torch.nn.Sequential(torch.nn.Flatten(), head())
    with pytest.raises(DetoxError) as asked:
        detox_core.debias(model, loader)
    answer = asked.value.questions[0].choices[0].settings
    assert len(detox_core.debias(model, loader, **answer).before.counts) == 14


def test_a_result_is_saved_with_its_own_threshold(tmp_path):
    pd.DataFrame({"y": Y, "g": SITE % 2, "p": expit(LOGIT)}).to_csv(tmp_path / "t.csv", index=False)
    study = Study(tmp_path / "t.csv", target="y", groups="g", scores="p")
    result = study.at(0.9).debias(strength=0.5)
    again = Study.open(study.save(tmp_path / "s.json", result)).debias()
    assert again.after.counts.tolist() == result.after.counts.tolist()


def test_a_models_option_is_refused_beside_scores():
    with pytest.raises(DetoxError, match="`arch`"):
        detox_core.audit(labels=Y, scores=expit(LOGIT), groups=SITE % 2, arch="resnet18")
