import json
import shutil

import numpy as np
import pytest
from jax.profiler import ProfileData

from jcxr.data.case import load_case
from jcxr.data.folder import list_datasets
from jcxr.model_files.reading import read_model
from jcxr.training.logs import read_log
from jcxr.training.trainer import Trainer
from jcxr.workflows.train import run_folder
from tests.support import QUICK, TINY, box, rows_of, save, save_masks, summary_of

pytestmark = pytest.mark.usefixtures("on_cpu")


@pytest.fixture
def train(jcxr_cli, phantoms):
    def call(workdir, *flags, data=phantoms):
        return jcxr_cli("train", *TINY, "--data", data, "--workdir", workdir, *flags)

    return call


def test_it_learns_and_leaves_a_whole_run_folder(run):
    summary = summary_of(run)
    assert (summary["split"], summary["cases"], summary["synthetic"]) == ("test", 4, True)
    assert summary["structures"]["lungs"]["dice"]["mean"] > 0.85
    assert summary["structures"]["heart"]["dice"]["mean"] > 0.7
    assert [row["step"] for row in read_log(run) if "val/score" in row] == [100, 200, 300]
    assert (run / "checkpoints" / "300").is_dir()
    assert not (run / "cache").exists()


def test_a_finished_run_is_left_as_it_is_even_if_its_data_has_moved(
    own_run, run, phantoms, train, tmp_path
):
    moved = shutil.copytree(phantoms, tmp_path / "moved")
    result = train(own_run, "--config.train.log_every=3", data=moved)
    assert (result.status, "complete already" in result.err) == (0, True)
    for name in ("model.safetensors", "metrics.jsonl", "scores.csv"):
        assert (own_run / name).read_bytes() == (run / name).read_bytes()


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--config.seed=1", "seed was 0, and is now 1"),
        ("--config.augment.degrees=3", "augment.degrees was 10.0, and is now 3.0"),
        ("--structures=heart", "--structures was left_lung,right_lung,heart, and is now heart"),
    ],
)
def test_changed_settings_are_refused_by_name(flag, message, own_run, train):
    result = train(own_run, flag)
    assert (result.status, message in result.err) == (2, True)


def test_changed_data_is_refused_by_name(own_run, phantoms, train, tmp_path):
    data = shutil.copytree(phantoms, tmp_path / "data")
    save(data / "masks/heart/synthetic_0003.png", box(30, 50, 25, 45, (64, 64)))
    table = (data / "cases.csv").read_text()
    (data / "cases.csv").write_text(table.replace("0001,test", "0001,train"))
    result = train(own_run, data=data)
    assert result.status == 2
    assert "the masks or labels of synthetic_0003 changed" in result.err
    assert "the split of synthetic_0001 changed from test to train" in result.err
    assert not (own_run / "cache").exists()


def test_a_live_run_and_a_foreign_folder_are_refused(own_run, train, tmp_path):
    with run_folder.claim(own_run):
        assert "Another process" in train(own_run).err
    assert "not a run folder" in train(tmp_path).err


def test_faulty_data_is_refused_and_the_same_command_works_once_it_is_mended(
    phantoms, train, tmp_path
):
    data = shutil.copytree(phantoms, tmp_path / "data")
    (data / "images/synthetic_0000.png").write_text("oops")
    result = train(tmp_path / "run", data=data)
    assert (result.status, result.err.count("\n")) == (2, 1)
    assert "synthetic_0000.png" in result.err
    assert "Did you mean heart?" in train(tmp_path / "run", "--structures=hart").err
    assert train(tmp_path / "run").status == 0


def test_a_nan_stops_the_run_and_the_last_good_checkpoint_stays(run, train, tmp_path, monkeypatch):
    step, calls = Trainer.step, iter(range(1, 999))

    def poisoned(self, state, batch, *rest):
        return step(
            self,
            state,
            batch._replace(image=batch.image * (np.nan if next(calls) > 104 else 1)),
            *rest,
        )

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", poisoned)
        result = train(tmp_path)
    assert result.status == 1
    assert "NaN or infinite by step 110. The checkpoint of step 100 stays." in result.err
    assert "Resuming from step 100" in train(tmp_path).err
    assert (tmp_path / "model.safetensors").read_bytes() == (run / "model.safetensors").read_bytes()


def test_the_model_file_holds_the_best_model_not_the_last(train, tmp_path, monkeypatch):
    scores, biases = iter([0.2, 0.9, 0.5]), []

    def validate(self, variables, batches):
        biases.append(np.array(variables["params"]["head"]["bias"]))
        return {"loss": 1.0, "score": next(scores)}

    monkeypatch.setattr(Trainer, "validate", validate)
    assert train(tmp_path).status == 0
    np.testing.assert_array_equal(
        read_model(tmp_path).variables["params"]["head"]["bias"], biases[1]
    )
    assert {path.name for path in (tmp_path / "checkpoints").iterdir()} == {"200", "300"}


def test_fine_tuning_to_a_new_structure_keeps_what_was_learned(run, train, tmp_path):
    flags = "--init", run, "--config.train.steps=1", "--config.optimiser.learning_rate=1e-5"
    assert train(tmp_path, *flags, "--structures=left_lung,right_lung,clavicles").status == 0
    structures = summary_of(tmp_path)["structures"]
    assert structures["lungs"]["dice"]["mean"] > 0.85
    assert list(structures) == ["lungs", "left_lung", "right_lung", "clavicles"]


def test_partly_labelled_data_sets_with_drawn_splits(phantoms, train, jcxr_cli, tmp_path):
    for index, case in enumerate(list_datasets([phantoms], [])):
        folder = tmp_path / "ab"[index % 2]
        film, masks = load_case(case)
        save(folder / "images" / f"{index // 2}.tif", film.pixels)
        names = ["lungs"] if index % 2 else ["left_lung", "right_lung", "heart"]
        save_masks(folder, index // 2, {name: masks[name] for name in names})
    workdir = tmp_path / "run"
    assert (
        train(workdir, "--data", tmp_path / "b", "--config.seed=5", data=tmp_path / "a").status == 0
    )
    groups = summary_of(workdir)["by"]["dataset"]
    assert list(groups["b"]["structures"]) == ["lungs"]
    assert groups["a"]["structures"]["heart"]["dice"]["mean"] > 0.6
    jcxr_cli("evaluate", "--data", tmp_path / "b", "--model", workdir, "--out", tmp_path / "out")
    cases = map(json.loads, (workdir / "data.jsonl").read_text().splitlines())
    held_out = {c["id"] for c in cases if c["split"] == "test" and c["id"].startswith("b/")}
    assert {f"b/{row['id']}" for row in rows_of(tmp_path / "out/scores.csv")} == held_out


def test_the_paper_preset_as_a_demonstration_in_the_default_folder(jcxr_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = ["model.width=2", "data.size=43", "train.steps=2", "demo.phantoms=3"]
    result = jcxr_cli("train", "--config=xraynet:paper", *(f"--config.{flag}" for flag in flags))
    assert result.status == 0
    assert "demonstration on 3 synthetic phantoms" in result.err
    model = read_model(tmp_path / "runs/xraynet-paper-phantoms")
    assert (model.synthetic, len(model.network.outputs)) == (True, 6)


def test_a_record_without_the_younger_keys_goes_on_as_it_began(own_run, train):
    record = json.loads((own_run / "run.json").read_text())
    for key in ("optimiser.name", "train.edge_weight", "train.max_repeats"):
        del record["settings"][key]
    (own_run / "run.json").write_text(json.dumps(record))
    assert "complete already" in train(own_run).err
    assert "max_repeats was 1, and is now 4" in train(own_run, "--config.train.max_repeats=4").err


def test_a_trace_holds_the_steps_that_were_asked_for(phantoms, tmp_path, jcxr_cli):
    flags = "--config.train.steps=10", "--config.train.profile_steps=3"
    assert jcxr_cli("train", *QUICK, *flags, "--data", phantoms, "--workdir", tmp_path).status == 0
    (trace,) = tmp_path.glob("tensorboard/plugins/profile/*/*.xplane.pb")
    lines = (line for plane in ProfileData.from_file(str(trace)).planes for line in plane.lines)
    events = (dict(event.stats) for line in lines for event in line.events if event.name == "train")
    assert [event["step_num"] for event in events] == [3, 4, 5]
