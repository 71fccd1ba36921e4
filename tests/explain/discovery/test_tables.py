"""Discovery on a table of scores that has neither files nor ids."""

import numpy as np
import pandas as pd
from scipy.special import expit

from detox_core import Spec, Study


def test_a_finding_keeps_its_rows_when_sorted_and_no_column_restates_the_mistakes(tmp_path):
    random = np.random.default_rng(0)
    label, site = random.integers(2, size=2000), random.choice(list("ABCDEFGH"), 2000)
    score = expit(3 * label - 1.5 - 2 * (site == "A") + random.normal(size=2000))
    table = pd.DataFrame({"label": label, "site": site, "score": score})
    table = table.assign(ok=(score > 0.5) == label, loss=-np.log(np.where(label, score, 1 - score)))
    table.to_csv(path := tmp_path / "labels.csv", index=False)
    found = Study(Spec(data=path, target="label", scores="score")).discover()
    assert [finding.name for finding in found.confirmed] == ["site: A"]
    spec = found.confirmed[0].as_groups()
    table.sort_values("score").to_csv(path, index=False)
    attributes = Study(spec).dataset.attributes
    assert ((attributes[spec.groups[0]] == "yes") == (attributes["site"] == "A")).all()
