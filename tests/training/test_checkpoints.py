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


def steps_in(folder):
    return sorted(int(path.name) for path in folder.iterdir())


def test_the_best_and_the_latest_are_kept_across_processes(tmp_path):
    for step, best in ((1, 0), (2, 2), (3, 3), (4, 3), (5, 3)):
        Checkpoints(tmp_path).save(state(step), Progress(step, 9.5, best, 0.5))
    assert steps_in(tmp_path) == [3, 5]
    restored, progress = Checkpoints(tmp_path).restore(state(0))
    assert restored.params["w"].tolist() == [5, 5, 5]
    assert progress == (5, 9.5, 3, 0.5)


def test_a_checkpoint_of_another_shape_or_a_damaged_one_is_refused(tmp_path):
    Checkpoints(tmp_path).save(state(1), Progress(1))
    with pytest.raises(JcxrError, match="cannot be read"):
        Checkpoints(tmp_path).restore(state(0, size=4))
    shutil.rmtree(tmp_path / "1" / "state" / "d")
    with pytest.raises(JcxrError, match="cannot be read"):
        Checkpoints(tmp_path).restore(state(0))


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
