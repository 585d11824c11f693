"""Tests a run that teaches itself: what it learns from, and that it resumes exactly."""

import json
import shutil

import numpy as np
import pytest

import jcxr
from jcxr.cli import main
from jcxr.data.phantoms.dataset import write_phantoms
from jcxr.training.checkpoints import Checkpoints
from jcxr.workflows.train import recipe
from jcxr.workflows.train.dataset import Dataset
from tests.support import QUICK, summary_of

pytestmark = pytest.mark.usefixtures("on_cpu")

SEMI = ["train", *QUICK, "--config.teacher.rounds=1", "--config.augment.unmasked_factor=1.5"]
SEMI += ["--config.train.steps=400", "--config.train.validate_every=200"]


def write_table(folder, rows):
    lines = [f"synthetic_{n:04},{patient},{split}" for n, (patient, split) in enumerate(rows)]
    (folder / "cases.csv").write_text("\n".join(["id,patient,split", *lines]))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Returns `--data` with a folder of masks, and an archive that shares two of its patients."""
    few, archive = (tmp_path_factory.mktemp("data") / name for name in ("few", "archive"))
    write_phantoms(few, 10, size=64)
    write_table(few, [(f"P{n}", s) for n, s in enumerate(["train"] * 6 + ["val"] + ["test"] * 3)])
    (few / "masks/heart/synthetic_0000.png").unlink()
    write_phantoms(archive, 12, size=64, seed=5)
    shutil.rmtree(archive / "masks")
    others = [(f"Q{n}", "train") for n in range(8)]
    write_table(archive, [("p6", "train"), ("P9", "train"), ("R", "val"), ("S", "test"), *others])
    return ["--data", str(few), str(archive)]


@pytest.fixture(scope="module")
def whole(data, tmp_path_factory):
    """Returns an unbroken run, and the masks that it was given of each film."""
    folder, seen, fetch = tmp_path_factory.mktemp("runs") / "semi", {}, Dataset.fetch

    def spy(dataset, case):
        example = fetch(dataset, case)
        seen[case.id] = example.masks
        return example

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Dataset, "fetch", spy)
        assert main([*SEMI, *data, f"--workdir={folder}"]) == 0
    return folder, seen


def test_it_learns_from_unmasked_training_films_and_from_no_held_out_patient(whole):
    folder, seen = whole
    allowed = {f"few/synthetic_{n:04}" for n in range(6)}
    archive = {f"archive/synthetic_{n:04}" for n in range(4, 12)}
    assert allowed <= seen.keys() <= allowed | archive
    assert len(seen.keys() & archive) >= 6  # The teacher may flag a film.
    assert all("heart" in masks for masks in seen.values())
    records = map(json.loads, (folder / "data.jsonl").read_text().splitlines())
    learned = {record["id"] for record in records if record["learned"]}
    assert learned == allowed | archive | {"few/synthetic_0006"}
    assert summary_of(folder)["structures"]["lungs"]["dice"]["mean"] > 0.88


@pytest.mark.parametrize("stopped_round", ["teacher-1", "run"])
def test_it_resumes_exactly_within_either_round(
    stopped_round, whole, data, jcxr_cli, tmp_path, monkeypatch
):
    save, run = Checkpoints.save, tmp_path / "run"

    def save_and_stop(checkpoints, state, progress):
        save(checkpoints, state, progress)
        if checkpoints._folder.parent.name == stopped_round:
            raise jcxr.JcxrError("Stopped.")

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "save", save_and_stop)
        assert jcxr_cli(*SEMI, *data, "--workdir", run).status == 1
    result = jcxr_cli(*SEMI, *data, "--workdir", run)
    assert result.status == 0 and "Resuming from step 200" in result.err
    assert (run / "model.safetensors").read_bytes() == (whole[0] / "model.safetensors").read_bytes()


def test_with_every_mask_there_is_no_teacher(phantoms, jcxr_cli, tmp_path):
    result = jcxr_cli(*SEMI, "--config.train.steps=10", "--data", phantoms, "--workdir", tmp_path)
    assert "No training film lacks a mask" in result.err
    assert not (tmp_path / "teacher-1").exists()


def test_unmasked_films_take_their_share_and_any_process_reads_the_same_rows():
    config = jcxr.get_config("compact:semi")
    config.data.size, config.train.unmasked_share = 16, 0.25
    network = recipe.Network("compact", {}, recipe.Structures(("heart",)), "sigmoid")

    def batches(rows=None):
        def fetch(value):
            return recipe.Example(np.full((16, 16), value, np.float32), {})

        return recipe.make_batches(config, network, [0, 0], fetch, rows, unmasked=[1] * 500)

    first = [batches()[step] for step in range(50)]
    is_unmasked = np.array([batch.image[:, 0, 0, 0] for batch in first]) > 0
    assert is_unmasked.sum(1).tolist() == [1] * 50
    gammas = np.abs(np.log([batch.augment_params.gamma for batch in first]))
    assert gammas[~is_unmasked].max() <= 0.4 < gammas[is_unmasked].max() <= 0.6
    np.testing.assert_equal(
        batches([2, 3])[7].augment_params.gamma, first[7].augment_params.gamma[2:]
    )
