import asyncio
import json
import logging
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from jcxr import InputError, JcxrError
from jcxr.model_files.reading import read_model
from jcxr.training.checkpoints import Checkpoints, Progress, kept_steps, read_variables
from jcxr.training.logs import MetricsLog, read_log
from jcxr.training.step import TrainState

STORED = Path(__file__).parents[1] / "stored"


def state(value, size=3):
    return TrainState({"w": np.full(size, value, np.float32)}, {"m": np.ones(1, np.float32)}, ())


def test_the_best_and_the_latest_two_are_kept_across_processes(tmp_path):
    (tmp_path / "1.mine").mkdir()
    for step, best in ((1, 0), (2, 2), (3, 3), (4, 3), (5, 3), (6, 3)):
        (tmp_path / f"{step - 1}.orbax-checkpoint-tmp").mkdir()  # As a kill leaves it.
        Checkpoints(tmp_path).save(state(step), Progress(step, 9.5, best, 0.5))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["1.mine", "3", "5", "6"]
    assert kept_steps(tmp_path) == [3, 5, 6]
    restored, progress = Checkpoints(tmp_path).restore(state(0))
    assert restored.params["w"].tolist() == [6, 6, 6]
    assert progress == (6, 9.5, 3, 0.5)


def test_a_checkpoint_of_another_shape_or_a_lone_damaged_one_is_refused(tmp_path):
    Checkpoints(tmp_path).save(state(1), Progress(1))
    with pytest.raises(JcxrError, match="cannot be read"):
        Checkpoints(tmp_path).restore(state(0, size=4))
    shutil.rmtree(tmp_path / "1" / "state" / "d")
    with pytest.raises(JcxrError, match="cannot be read"):
        Checkpoints(tmp_path).restore(state(0))


def flip_a_bit(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize("damage", [flip_a_bit, lambda content: content[: len(content) // 2]])
def test_whichever_file_is_damaged_the_checkpoint_is_right_or_the_one_before_serves(
    damage, tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr(logging.getLogger("jcxr"), "propagate", True)
    weights = np.random.default_rng(0).random((3, 5000), np.float32)
    for step in (1, 2):
        Checkpoints(tmp_path / "intact").save(state(weights[step], 5000), Progress(step, 1234.5))
    served = []
    for number, file in enumerate(p for p in (tmp_path / "intact/2").rglob("*") if p.is_file()):
        folder = shutil.copytree(tmp_path / "intact", tmp_path / str(number))
        (folder / file.relative_to(tmp_path / "intact")).write_bytes(
            damage(file.read_bytes() or b"x")
        )
        caplog.clear()
        restored, progress = Checkpoints(folder).restore(state(0, 5000))
        assert progress == Progress(progress.step, 1234.5)
        np.testing.assert_array_equal(restored.params["w"], weights[progress.step])
        said = "cannot be read" in caplog.text and "step 1 serves" in caplog.text
        assert said == any(folder.glob("damaged-2-*")) == (progress.step == 1)
        served.append(progress.step)
    assert served.count(1) >= 3


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def change_record(checkpoint, **changes):
    path = checkpoint / "progress" / "metadata"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_any_kept_step_gives_its_variables_without_a_template(tmp_path):
    assert kept_steps(tmp_path / "none") == []
    for step in (9, 10):
        Checkpoints(tmp_path).save(state(step)._replace(batch_stats={}), Progress(step))
    assert kept_steps(tmp_path) == [9, 10]
    variables = read_variables(tmp_path, 9)
    assert variables["params"]["w"].tolist() == [9, 9, 9]
    assert variables["batch_stats"] == {}
    with pytest.raises(JcxrError, match="8 cannot be read"):
        read_variables(tmp_path, 8)


@pytest.mark.parametrize("name", ["run-1", "run-1-tuned", "run-2"])
def test_a_checkpoint_of_format_1_gives_its_variables(name, tmp_path):
    folder = shutil.copytree(STORED / name / "checkpoints", tmp_path / "checkpoints")
    before = contents(folder)
    (step,) = kept_steps(folder)
    variables = read_variables(folder, step)
    assert {type(leaf) for leaf in jax.tree.leaves(variables)} == {np.ndarray}
    expected = {"batch_stats": {}, **read_model(STORED / name).variables}
    # The model file may be of a few steps later.
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=0.01), variables, expected)
    assert contents(folder) == before


@pytest.mark.parametrize("name", ["run-1-tuned", "run-2", None])
def test_reading_variables_verifies_the_checksum_and_renames_nothing(name, tmp_path):
    folder = tmp_path / "checkpoints"
    if name:
        shutil.copytree(STORED / name / "checkpoints", folder)
    else:
        Checkpoints(folder).save(state(1), Progress(1))
    (step,) = kept_steps(folder)
    change_record(folder / str(step), best_step=7)
    before = contents(folder)
    with pytest.raises(JcxrError, match=rf"checkpoints.{step} cannot be read \(its contents have"):
        read_variables(folder, step)
    assert contents(folder) == before


def test_a_checkpoint_of_a_newer_format_is_refused_and_not_taken_for_damaged(tmp_path):
    for step in (1, 2):
        Checkpoints(tmp_path).save(state(step), Progress(step))
    change_record(tmp_path / "2", format=99)
    with pytest.raises(InputError, match="newer jcxr"):
        Checkpoints(tmp_path).restore(state(0))
    assert kept_steps(tmp_path) == [1, 2]


def test_checkpoints_work_within_a_running_event_loop(tmp_path):
    async def notebook_cell():
        Checkpoints(tmp_path).save(state(5), Progress(5))
        restored, _ = Checkpoints(tmp_path).restore(state(0))
        await asyncio.sleep(0)
        return restored.params["w"].tolist(), read_variables(tmp_path, 5)["params"]["w"].tolist()

    assert asyncio.run(notebook_cell()) == ([5, 5, 5], [5, 5, 5])


def test_resumed_logs_hold_each_step_once(tmp_path):
    for start, steps, loss in ((0, (10, 20, 30), 1.0), (10, (20,), 2.0)):
        log = MetricsLog(tmp_path, start)
        for step in steps:
            log.write(step, {"loss": loss})
        log.close()
        with (tmp_path / "metrics.jsonl").open("a") as file:
            file.write('{"step": 4')
    assert read_log(tmp_path) == [{"step": 10, "loss": 1}, {"step": 20, "loss": 2}]
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("loss")
    assert [(event.step, event.value) for event in events] == [(10, 1), (20, 2)]
