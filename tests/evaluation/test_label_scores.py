"""Tests the accuracy and AUC of film-level heads against values worked out by hand."""

import numpy as np
import pytest

from jcxr.data.film_labels import Head
from jcxr.evaluation.film_labels import FilmLabel, summarise


def summary(head, scores, targets):
    labels = [FilmLabel(head, np.array(own)) for own in scores]
    return summarise(labels, np.array(targets, float), range(len(labels)))


def test_two_classes():
    is_ap = [1, 1, 0, 0, 0]
    ap = [0.9, 0.4, 0.6, 0.4, 0.1]  # Of six pairs, four are in order and one is tied.
    found = summary(Head("view", ("AP", "PA")), [[p, 1 - p] for p in ap], np.eye(2)[::-1][is_ap])
    assert found["n"] == 5
    assert found["accuracy"]["value"] == pytest.approx(3 / 5)
    assert found["auc"]["value"] == pytest.approx(4.5 / 6)
    assert found["accuracy"]["ci_low"] < 3 / 5 < found["accuracy"]["ci_high"]
    by_class = {name: (c["n"], c["sensitivity"]["value"]) for name, c in found["classes"].items()}
    assert by_class == {"AP": (2, 0.5), "PA": (3, pytest.approx(2 / 3))}


def test_a_class_that_no_film_has_is_left_out_of_the_mean_auc():
    head = Head("findings", ("a", "b", "c"), multilabel=True)
    found = summary(head, [[0.8, 0.7, 0.1], [0.2, 0.6, 0.1]], [[1, 0, 0], [0, 1, 0]])
    assert [own["auc"]["value"] for own in found["classes"].values()] == [1, 0, None]
    assert found["auc"]["value"] == 0.5
    assert found["accuracy"]["value"] == pytest.approx(5 / 6)
