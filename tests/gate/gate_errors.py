"""The table of the gate's errors in the manual: `python -m tests.gate.gate_errors`."""

import numpy as np

from tests.gate import test_gate as cases

RUNS = 1000


def against_baseline(groups, n, fall, **given):
    return cases.shares(lambda random: cases.against_baseline(random, groups, n, fall, **given), RUNS)


if __name__ == "__main__":
    for case in cases.BOUNDARY:
        failed, *passed = cases.errors(case, RUNS)
        print(f"| {case} | {failed:.1%} | {max(passed):.1%} |")
    for groups, n in ((2, 2), (2, 300), (5, 25)):
        failed = against_baseline(groups, n, 0)["failed"]
        passed = against_baseline(groups, n, 0.1 + cases.HAIR, cells=np.s_[0, 1], max_drop=0.1)["passed"]
        print(f"| baseline, {groups} groups, {n} a cell | {failed:.1%} | {passed:.1%} |")
