"""Tests the model-labelled clavicles, hearts and borders in `annotations/`."""

import collections
import csv
import json
import runpy
from pathlib import Path

import numpy as np
import pytest

from jcxr.data.case import load_case
from jcxr.data.film_checks import picture_kind
from jcxr.data.folder import load_datasets
from jcxr.evaluation import ctr
from tests.support import summary_of

FOLDER = Path(__file__).parents[1] / "annotations"


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*clavicles*.json")), ids=lambda path: path.name
)
def test_each_film_has_both_clavicles_on_the_patients_sides(path):
    content = json.loads(path.read_text())
    assert "model-labelled" in content["info"]["description"].lower()
    names = {category["id"]: category["name"] for category in content["categories"]}
    columns = collections.defaultdict(dict)
    for annotation in content["annotations"]:
        (polygon,) = annotation["segmentation"]
        assert len(polygon) >= 16 and 0 <= min(polygon) < max(polygon) <= 512
        columns[annotation["image_id"]][names[annotation["category_id"]]] = np.mean(polygon[::2])
    assert len(columns) == len(content["images"]) == len(content["annotations"]) / 2
    assert all(own["right_clavicle"] < own["left_clavicle"] for own in columns.values())


def test_each_ratio_is_that_of_its_borders_and_no_patient_of_theirs_is_trained_on():
    rows = list(csv.DictReader((FOLDER / "nih_borders.csv").read_text().splitlines()))
    for row in rows:
        borders = "chest_right", "heart_right", "heart_left", "chest_left"
        x = [float(row[f"{border}_x"]) for border in borders]
        assert x == sorted(x)
        assert float(row["ctr"]) == pytest.approx((x[2] - x[1]) / (x[3] - x[0]), abs=1e-4)
    splits = csv.DictReader((FOLDER / "nih_clavicles_splits.csv").read_text().splitlines())
    trained = {row["patient"] for row in splits if row["split"] == "train"}
    assert len(rows) == 140 and trained.isdisjoint(row["patient"] for row in rows)


def test_the_hard_outlines_are_of_training_films_and_are_laid_out_with_their_sets(
    real_data, tmp_path
):
    script = runpy.run_path(str(FOLDER.parent / "launch/default_data.py"))
    if not all((real_data / name).is_dir() for name in script["SETS"]):
        pytest.skip("JCXR_DATA lacks some of the bundled model's sets")
    script["main"](real_data, tmp_path, FOLDER / "hard_outlines.json")
    names = "nih", "clinic", "hannover", "children"
    cases = load_datasets([tmp_path / name for name in names])
    traced = [case for case in cases if "heart" in case.masks]
    assert (len(traced), {case.split for case in traced}) == (526, {"train"})
    for case in traced[::25]:
        _, masks = load_case(case)
        assert 0.3 < ctr.measure(masks | {"lungs": masks["lungs_with_heart"]}).ctr < 0.85
    assert sum(case.split == "val" and bool(case.ctr) for case in cases) == 140
    kinds = collections.Counter(map(picture_kind, load_datasets([tmp_path / "not_frontal"])))
    assert kinds == {"lateral": 37, "other": 38}


def test_they_import_and_two_tracings_agree_as_the_manual_says(real_data, jcxr_cli, tmp_path):
    if not (real_data / "nih").is_dir():
        pytest.skip("JCXR_DATA has no nih")
    for name in ("nih_clavicles", "nih_clavicles_second"):
        words = FOLDER / f"{name}.json", tmp_path / name, "--images", real_data / "nih/images"
        assert jcxr_cli("import", "coco", *words).status == 0
    cases = load_datasets([tmp_path / "nih_clavicles"])
    assert len({case.patient for case in cases}) == len(cases)
    assert sum(case.split == "test" for case in cases) == 20
    folders = tmp_path / "nih_clavicles", tmp_path / "nih_clavicles_second"
    assert jcxr_cli("score", *folders, "--out", tmp_path / "out").status == 0
    dice = summary_of(tmp_path / "out")["structures"]["clavicles"]["dice"]
    assert (dice["n"], dice["mean"]) == (10, pytest.approx(0.953, abs=0.003))
