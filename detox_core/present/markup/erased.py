"""The two ends of an erased direction, in pictures and counts."""

from detox_core.evaluation.trial import Trial
from detox_core.explain.erased import erased
from detox_core.present.markup.pictures import frame, is_drawn, row_tile
from detox_core.present.markup.templates import render


def erased_ends(trial: Trial, split: str, each: int) -> str:
    """`each` pictures from either end. Empty for a correction that erases no direction."""
    evaluator = trial.evaluator
    if (found := erased(trial, split)) is None:
        return ""
    ends = [
        {
            "title": title,
            "counted": f"{end.of_group:,} of its {len(end.rows):,} pictures are "
            f"“{evaluator.grouping().labels[end.code]}” (luck would give {end.expected:,.0f})",
            "tiles": [
                row_tile(evaluator, row, frame(evaluator, row), None) for row in end.rows[:each].tolist()
            ],
        }
        for title, end in zip(("One end", "The other end"), found.ends, strict=True)
    ]
    return render("erased", ends=ends, each=each, directions=found.directions, drawn=is_drawn(evaluator))
