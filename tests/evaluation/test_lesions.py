import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from jcxr.evaluation import lesions, zones
from jcxr.evaluation.lesions import Tally
from tests.support import box

NOTHING = box(0, 0, 0, 0)


def test_a_tally_counts_pixels_and_connected_components():
    truth = box(0, 4, 0, 4) | box(10, 12, 10, 12) | box(20, 22, 0, 2)
    marked = box(2, 11, 2, 11) | box(28, 30, 28, 30)  # One mark touches two lesions.
    assert lesions.tally(marked, truth, None) == (24, 85, 5, 3, 2, 1, 85 / 1024)
    assert lesions.tally(NOTHING, NOTHING, np.full((32, 32), 0.25)) == (0, 0, 0, 0, 0, 0, 0.25)


def test_pooled_and_mean_metrics_are_of_the_films_with_lesions():
    films = [
        Tally(100, 100, 80, 1, 1, 0, 0.9),
        Tally(10, 0, 0, 2, 0, 0, 0.2),
        Tally(0, 50, 0, 0, 0, 3, 0.6),
        Tally(0, 0, 0, 0, 0, 0, 0.1),
    ]
    summary = lesions.summarise(films, [], "abcd")
    assert {name: summary[name]["value"] for name in lesions.METRICS} == pytest.approx(
        {
            "pooled_dice": 160 / 210,
            "mean_dice": 0.4,
            "pooled_iou": 80 / 130,
            "mean_iou": 1 / 3,
            "pooled_precision": 0.8,
            "pooled_recall": 80 / 110,
            "false_alarms": 0.5,
            "film_sensitivity": 0.5,
            "auc": 0.75,
            "lesion_sensitivity": 1 / 3,
            "false_marks_per_film": 0.75,
        }
    )
    assert (summary["films_with"], summary["lesions"], summary["froc"]) == (2, 3, [])
    assert lesions.summarise(films[2:], [], "cd")["pooled_dice"]["value"] is None


def test_the_auc_is_scikit_learns_with_ties_and_weights():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=60)
    scores = rng.integers(6, size=60) + labels
    weights = rng.random((1, 60))
    films = [Tally(n, 0, 0, n, 0, 0, score) for n, score in zip(labels, scores, strict=True)]
    ours = lesions.weighted_metrics(weights, films)[0, lesions.METRICS.index("auc")]
    assert ours == pytest.approx(roc_auc_score(labels, scores, sample_weight=weights[0]))


def test_a_lower_threshold_finds_more_lesions_and_more_false_marks():
    strong, faint = box(0, 4, 0, 4), box(10, 12, 10, 12)
    heat = np.float32(0.93 * strong + 0.25 * faint + 0.45 * box(20, 24, 20, 24))
    counts = lesions.froc_counts(heat, strong | faint)
    curve = dict(zip(lesions.FROC_THRESHOLDS, counts.tolist(), strict=True))
    assert [curve[t] for t in (0.2, 0.3, 0.5, 0.95)] == [[2, 1], [1, 1], [1, 0], [0, 0]]


def test_the_papers_means_count_the_background_as_a_class():
    def film(a, b):
        return {"a": Tally(*a, 0, 0, 0, 0), "b": Tally(*b, 0, 0, 0, 0)}

    none = (0, 0, 0)
    films = [film((20, 10, 10), none), film((0, 10, 0), (10, 0, 0)), film(none, none)]
    backgrounds = [(80, 90, 80), (90, 90, 90), (100, 100, 100)]
    summary = lesions.summarise_classes(films, backgrounds, "xyz")
    assert summary["miou"]["value"] == pytest.approx((10 / 30 + 0 + 270 / 280) / 3)
    assert summary["f1"]["value"] == pytest.approx((20 / 40 + 0 + 540 / 550) / 3)
    assert summary["recall"]["value"] == pytest.approx((0.5 + 0 + 1) / 3)
    assert summary["type_accuracy"]["value"] == pytest.approx(2 / 3)
    assert summary["type_accuracy_with_lesions"]["value"] == 0.5
    assert lesions.background_areas([box(0, 2, 0, 2)], [box(0, 1, 0, 3)]) == (1021, 1020, 1019)


def test_fractions_are_of_each_lung_and_of_its_thirds():
    lungs = {"right_lung": box(2, 26, 2, 12) * 1.0, "left_lung": box(2, 14, 20, 30) * 1.0}
    lesion = box(2, 6, 2, 12) | box(12, 20, 20, 25)
    assert zones.covered_fractions(lesion * 1.0, lungs) == pytest.approx(
        dict.fromkeys(zones.ZONES, 0)
        | {"right_lung": 1 / 6, "right_upper": 0.5, "left_lung": 1 / 12, "left_lower": 0.25}
        | {"outside_lungs": 30 / 360}
    )


def test_films_with_no_lesion_have_no_mean_over_classes():
    films = [{"a": Tally(0, 0, 0, 0, 0, 0, 0)}] * 2
    summary = lesions.summarise_classes(films, [(100, 100, 100)] * 2, "xy")
    assert [summary[name]["value"] for name in ("miou", "f1", "type_accuracy")] == [None, None, 1]
