"""Names and explains the metrics for readers who do not know scikit-learn's scorers."""

from __future__ import annotations

from typing import Any, NamedTuple


class MetricWords(NamedTuple):
    title: str
    meaning: str = ""
    # An error is shown without the minus sign that its scorer gives it.
    is_error: bool = False

    def shown(self, score: Any) -> Any:
        """Return a score, or an array of them, as the page shows it."""
        return -score if self.is_error else score


_KNOWN = {
    "neg_cost": ("cost per row", "The cost of all wrong decisions, divided by the number of rows."),
    "roc_auc": (
        "ROC AUC",
        "The chance that a positive row gets a higher probability than a negative one. Guessing "
        "gives 0.5, and a perfect ranking 1.",
    ),
    "roc_auc_ovr": (
        "ROC AUC, mean of classes",
        "The chance that a row of a class gets a higher probability of it than another row does. "
        "Guessing gives 0.5, and a perfect ranking 1.",
    ),
    "gini": ("Gini", "Twice the ROC AUC, minus 1. Guessing gives 0, and a perfect ranking 1."),
    "ks": (
        "KS",
        "The Kolmogorov-Smirnov statistic: the largest difference, at any cut-off, between the "
        "shares of the positive and of the negative rows that are flagged.",
    ),
    "average_precision": (
        "average precision",
        "The precision, averaged over all levels of recall. Guessing gives the positive rate.",
    ),
    "neg_log_loss": (
        "log loss",
        "How little probability was given to what really happened. A confident mistake counts "
        "heavily, and 0 is perfect.",
    ),
    "neg_brier_score": (
        "Brier score",
        "The mean squared difference between the probability and the outcome. 0 is perfect.",
    ),
    "accuracy": ("accuracy", "The share of rows that get the right class."),
    "balanced_accuracy": ("balanced accuracy", "The accuracy if all classes were equally common."),
    "precision": ("precision", "Of the rows that are given a class, the share that are of it."),
    "recall": ("recall", "Of the rows of a class, the share that are given it."),
    "f1": ("F1", "The harmonic mean of precision and recall. 1 is perfect."),
    "f1_macro": ("F1, mean of classes", "The harmonic mean of precision and recall. 1 is perfect."),
    "neg_root_mean_squared_error": (
        "RMSE",
        "The root of the mean squared error, in the target's unit. Large errors count heavily.",
    ),
    "neg_mean_absolute_error": (
        "mean absolute error",
        "The mean distance between the prediction and the true value, in the target's unit.",
    ),
    "neg_mean_absolute_percentage_error": (
        "mean relative error",
        "The mean of the absolute error divided by the true value. 0.1 is 10%.",
    ),
    "neg_mase": ("MASE", "The mean absolute error, in units of each series' usual change."),
    "neg_rmsse": ("RMSSE", "The root mean squared error, in units of each series' usual change."),
    "r2": (
        "R²",
        "The share of the target's variance that is explained. Its mean gives 0, and 1 is perfect.",
    ),
}


def words_for(metric: str) -> MetricWords:
    """Return the words for a scorer's name. An unknown one goes by that name."""
    title, meaning = _KNOWN.get(metric, (metric.removeprefix("neg_").replace("_", " "), ""))
    return MetricWords(title, meaning, metric.startswith("neg_"))
