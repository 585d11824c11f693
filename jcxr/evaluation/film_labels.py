"""Scores a network's film-level heads by their accuracy and the area under the ROC curve."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jcxr.data.film_labels import Head
from jcxr.evaluation import statistics


class FilmLabel(NamedTuple):
    """Holds what one film-level head says of one film.

    Attributes:
        head: its `column` of `cases.csv`, its `classes`, and whether it is `multilabel`.
        scores: float32 (classes,), the probability of each class.
    """

    head: Head
    scores: np.ndarray

    @property
    def value(self) -> str:
        """Returns the likeliest class or, if a film may have several, all above 0.5 joined by |."""
        return self.head.name(self.head.decide(self.scores))

    @property
    def probabilities(self) -> dict[str, float]:
        """Returns the probability of each class, by its name."""
        return dict(zip(self.head.classes, self.scores.tolist(), strict=True))

    def __repr__(self) -> str:
        return f"FilmLabel({self.value!r})"


def summarise(
    labels: Sequence[FilmLabel], targets: Sequence[np.ndarray], patients: Sequence[Hashable]
) -> dict[str, Any]:
    """Summarises one head over the films that have its value, as in `summary.json`.

    Returns:
        "n", the "accuracy", the mean "auc" of the classes that have one, and under "classes" each
        one's "n", "auc" against the rest, and "sensitivity".
    """
    head = labels[0].head
    scores, truth = np.array([label.scores for label in labels]), np.array(targets)
    accuracy = statistics.mean_of(head.accuracy(scores, truth))
    found = np.where(truth > 0, head.decide(scores), np.nan)
    sensitivities = [statistics.mean_of(column) for column in found.T]

    def statistic(weights: np.ndarray) -> np.ndarray:
        aucs = np.stack(
            [
                statistics.auc(weights * is_true, weights * (1 - is_true), score)
                for is_true, score in zip(truth.T, scores.T, strict=True)
            ],
            axis=1,
        )
        mean_auc = statistics.divide(np.nansum(aucs, 1), np.isfinite(aucs).sum(1))
        return np.c_[accuracy(weights), mean_auc, aucs, *(each(weights) for each in sensitivities)]

    by_class = [f"{kind}/{name}" for kind in ("auc", "sensitivity") for name in head.classes]
    figures = statistics.estimate(["accuracy", "auc", *by_class], statistic, patients)
    classes = {
        name: {
            "n": int(count),
            "auc": figures[f"auc/{name}"],
            "sensitivity": figures[f"sensitivity/{name}"],
        }
        for name, count in zip(head.classes, truth.sum(0), strict=True)
    }
    overall = {name: figures[name] for name in ("accuracy", "auc")}
    return {"n": len(labels), **overall, "classes": classes}
