"""One name for each quantity, for sentences, tables and charts alike. The gaps' are in `CRITERIA`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Term:
    """`title` is the plain name, and `term` the field's."""

    title: str
    term: str
    meaning: str
    high_is_bad: bool = False

    @property
    def help(self) -> str:
        return f"{self.meaning} ({self.term})."


GLOSSARY = {
    "mean_cell_accuracy": Term(
        "Group-balanced accuracy",
        "mean cell accuracy",
        "Accuracy with every group and class weighed equally, so that a skewed sample cannot reward the bias",
    ),
    "worst_cell_accuracy": Term(
        "Worst-served group",
        "worst-cell accuracy",
        "Right answers for the one combination of group and class that the model gets wrong most often",
    ),
    "balanced_accuracy": Term(
        "Class-balanced accuracy", "balanced accuracy", "Accuracy with every class weighed equally"
    ),
    "accuracy": Term("Plain accuracy", "accuracy", "Accuracy over all pictures, which large groups dominate"),
    "cell_accuracy": Term(
        "Right answers", "cell accuracy", "The share that is right, of one group's pictures of one class"
    ),
    "true_positive_rate": Term(
        "Found (sensitivity)", "true positive rate", "Real cases of the positive class that are found"
    ),
    "false_positive_rate": Term(
        "False alarms",
        "false positive rate, or 1 − specificity",
        "Other pictures that are taken for the positive class",
        True,
    ),
    "selection_rate": Term(
        "Selection rate", "positive rate", "Pictures given the positive class, rightly or not"
    ),
    "specificity": Term(
        "Cleared (specificity)", "true negative rate", "Other pictures that are rightly not flagged"
    ),
    "auc": Term(
        "Ranking",
        "area under the ROC curve, AUC",
        "How often a real case scores above another picture, at any threshold",
    ),
    "precision": Term(
        "Right when it picks (PPV)",
        "precision, or positive predictive value",
        "The share of the pictures given the positive class that have it",
    ),
    "calibration_error": Term(
        "Misjudged confidence",
        "expected calibration error",
        "How far the model's probabilities lie from how often it turns out right, on average",
        True,
    ),
}
BEYOND = ("auc", "precision", "calibration_error")
ACCURACIES = ("mean_cell_accuracy", "worst_cell_accuracy", "balanced_accuracy", "accuracy")
ACCURACY, RIGHT = GLOSSARY["mean_cell_accuracy"].title, GLOSSARY["cell_accuracy"].title
# By their columns in `Audit.group_table`. Within one group, weighing cells equally is weighing classes so.
GROUP_MEASURES = {
    name: GLOSSARY[name]
    for name in ("true_positive_rate", "false_positive_rate", "selection_rate", "accuracy")
} | {"mean_cell_accuracy": GLOSSARY["balanced_accuracy"]}
WORDS = {
    "Label": "The right answer for a picture, according to the data set.",
    "Group": "Pictures that share an attribute, or a combination of attributes.",
    "Gap": "How far apart two groups are, in points out of 100.",
    "Chance": "Groups differ by luck alone. A gap is more than chance if luck would rarely give it.",
    "Likely": "The range in which the true figure probably lies (a 95% interval).",
}
