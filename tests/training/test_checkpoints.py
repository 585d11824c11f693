import logging
import shutil

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from jcxr import JcxrError
from jcxr.training.checkpoints import Checkpoints, Progress
from jcxr.training.logs import Log, read_log
from jcxr.training.step import State


def state(value, size=3):
    return State({"w": np.full(size, value, np.float32)}, {"m": np.ones(1, np.float32)}, ())


def test_the_best_and_the_latest_two_are_kept_across_processes(tmp_path):
    (tmp_path / "1.mine").mkdir()
    for step, best in ((1, 0), (2, 2), (3, 3), (4, 3), (5, 3), (6, 3)):
        (tmp_path / f"{step - 1}.orbax-checkpoint-tmp").mkdir()  # As a kill leaves it.
        Checkpoints(tmp_path).save(state(step), Progress(step, 9.5, best, 0.5))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["1.mine", "3", "5", "6"]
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


def flip(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize("harm", [flip, lambda content: content[: len(content) // 2]])
def test_whichever_file_is_damaged_the_checkpoint_is_right_or_the_one_before_serves(
    harm, tmp_path, caplog, monkeypatch
):
    monkeypatch.setattr(logging.getLogger("jcxr"), "propagate", True)
    weights = np.random.default_rng(0).random((3, 5000), np.float32)
    for step in (1, 2):
        Checkpoints(tmp_path / "sound").save(state(weights[step], 5000), Progress(step, 1234.5))
    served = []
    for number, file in enumerate(p for p in (tmp_path / "sound/2").rglob("*") if p.is_file()):
        folder = shutil.copytree(tmp_path / "sound", tmp_path / str(number))
        (folder / file.relative_to(tmp_path / "sound")).write_bytes(harm(file.read_bytes() or b"x"))
        caplog.clear()
        restored, progress = Checkpoints(folder).restore(state(0, 5000))
        assert progress == Progress(progress.step, 1234.5)
        np.testing.assert_array_equal(restored.params["w"], weights[progress.step])
        said = "cannot be read" in caplog.text and "step 1 serves" in caplog.text
        assert said == any(folder.glob("damaged-2-*")) == (progress.step == 1)
        served.append(progress.step)
    assert served.count(1) >= 3


def test_resumed_logs_hold_each_step_once(tmp_path):
    for start, steps, loss in ((0, (10, 20, 30), 1.0), (10, (20,), 2.0)):
        log = Log(tmp_path, start)
        for step in steps:
            log.write(step, {"loss": loss})
        log.close()
        with (tmp_path / "metrics.jsonl").open("a") as file:
            file.write('{"step": 4')
    assert read_log(tmp_path) == [{"step": 10, "loss": 1}, {"step": 20, "loss": 2}]
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("loss")
    assert [(event.step, event.value) for event in events] == [(10, 1), (20, 2)]
