"""Tests how a teacher's probabilities join a film's own masks, and training with a teacher."""

import json
import shutil

import numpy as np
import pytest

import jcxr
from jcxr.data.phantoms.dataset import write_phantoms
from jcxr.imaging.structures import Structures
from jcxr.inference.pipeline import Pipeline
from jcxr.training import loop
from jcxr.workflows.train.teaching import merge_masks
from tests.support import QUICK, box, chest, make_dataset, summary_of

pytestmark = pytest.mark.usefixtures("on_cpu")

SIDES = Structures(("left_lung", "right_lung", "heart"))
TRUE = chest() | {"lungs": chest()["left_lung"] | chest()["right_lung"]}
SOFT = {name: np.float32(0.8) * mask for name, mask in TRUE.items()}
STUDENT = ["train", *QUICK[:-1], "--config.train.steps=300"]


def sources(own_names, structures=SIDES, taught=SOFT, **options):
    own = {name: np.uint8(255) * TRUE[name] for name in own_names}
    merged = merge_masks(own, taught, structures, **options)
    return {name: {255: "own", 204: "teacher"}[mask.max()] for name, mask in merged.items()}


def test_a_teacher_fills_in_only_what_a_films_own_masks_say_nothing_of():
    assert sources([]) == dict.fromkeys(TRUE, "teacher")
    assert sources(["lungs"]) == {"lungs": "own", "heart": "teacher"}
    assert sources(["left_lung", "heart"]) == {
        "left_lung": "own",
        "right_lung": "teacher",
        "heart": "own",
    }
    assert sources([], Structures(("lungs",))) == {"lungs": "teacher"}


def test_a_mask_that_disagrees_is_replaced_only_if_that_is_asked_for():
    taught = SOFT | {"heart": np.float32(0.8) * box(14, 26, 12, 17)}  # Its Dice is 2 / 3.
    assert sources(TRUE, taught=taught) == dict.fromkeys(TRUE, "own")
    assert sources(TRUE, taught=taught, min_agreement=0.6)["heart"] == "own"
    assert sources(TRUE, taught=taught, min_agreement=0.7) == dict.fromkeys(TRUE, "own") | {
        "heart": "teacher"
    }


def test_probabilities_stay_soft_and_anatomy_loses_its_specks():
    heart = SOFT["heart"] + np.float32(0.2) * box(26, 27, 12, 22) + box(0, 2, 0, 2)
    merged = merge_masks({}, {"heart": heart}, SIDES)["heart"]
    assert (merged[20, 15], merged[26, 15], merged[0, 0]) == (204, 51, 0)


@pytest.fixture(scope="module")
def unmasked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "unmasked"
    write_phantoms(folder, 20, size=64, seed=7)
    shutil.rmtree(folder / "masks")
    shutil.rmtree(folder / "targets")
    return folder


def test_check_accepts_a_folder_without_masks_and_train_says_what_it_needs(
    unmasked, jcxr_cli, tmp_path
):
    result = jcxr_cli("check", unmasked)
    assert result.status == 0 and "films without masks" in result.out
    result = jcxr_cli(*STUDENT, "--data", unmasked, "--workdir", tmp_path)
    assert result.status == 2 and "--config.teacher.model=default" in result.err


def test_a_student_of_another_network_learns_from_its_teacher_alone(
    run, phantoms, unmasked, jcxr_cli, tmp_path, monkeypatch
):
    words = *STUDENT, f"--config.teacher.model={run}", "--data", unmasked, "--workdir"
    assert jcxr_cli(*words, tmp_path / "whole").status == 0
    assert summary_of(tmp_path / "whole")["cases"] == 0
    structures = jcxr.evaluate(tmp_path / "whole", phantoms).summary["structures"]
    assert structures["lungs"]["dice"]["mean"] > 0.85 and structures["heart"]["dice"]["mean"] > 0.75
    assert jcxr.load(tmp_path / "whole").stored.synthetic

    # A run that was stopped finds the probabilities in its cache.
    with monkeypatch.context() as patch:
        patch.setattr(loop, "train", lambda *_: (_ for _ in ()).throw(jcxr.JcxrError("Stop.")))
        assert jcxr_cli(*words, tmp_path / "stopped").status
    monkeypatch.setattr(Pipeline, "predict", None)
    assert jcxr_cli(*words, tmp_path / "stopped").status == 0
    first, second = (tmp_path / name / "model.safetensors" for name in ("whole", "stopped"))
    assert first.read_bytes() == second.read_bytes()


def test_films_that_the_teacher_learned_from_are_not_scored(run, phantoms, jcxr_cli, tmp_path):
    data = shutil.copytree(phantoms, tmp_path / "data")
    records = [json.loads(line) for line in (run / "data.jsonl").read_text().splitlines()]
    known = next(record["id"] for record in records if record["split"] == "train")
    splits = {record["id"]: record["split"] for record in records} | {known: "test"}
    (data / "cases.csv").write_text("id,split\n" + "\n".join(map(",".join, splits.items())))
    words = f"--config.teacher.model={run}", "--data", data, "--workdir", tmp_path / "run"
    result = jcxr_cli(*STUDENT, *words)
    assert "1 test films are left out, since the teacher learned" in result.out
    assert known not in (tmp_path / "run/scores.csv").read_text()


def test_a_teacher_that_flags_every_film_is_refused(jcxr_cli, tmp_path):
    data = make_dataset(tmp_path / "noise")
    shutil.rmtree(data / "masks")
    words = "--config.teacher.model=unsupervised", "--data", data, "--workdir", tmp_path / "run"
    result = jcxr_cli(*STUDENT, *words)
    assert result.status == 2 and "flags every training film" in result.err


def test_a_teacher_draws_only_the_structures_that_are_named(run, unmasked, jcxr_cli, tmp_path):
    words = *STUDENT, f"--config.teacher.model={run}", "--config.train.steps=2", "--data", unmasked
    result = jcxr_cli(*words, "--config.teacher.structures=lungs", "--workdir", tmp_path / "a")
    assert (result.status, jcxr.load(tmp_path / "a").structures) == (0, ("left_lung", "right_lung"))
    result = jcxr_cli(*words, "--config.teacher.structures=lungs,hart", "--workdir", tmp_path / "b")
    assert result.status == 2 and "teacher.structures has hart" in result.err
