"""Real processes, really killed."""

import resource
import signal
import subprocess
import sys
import time

import pytest

from jcxr.training.logs import read_log
from tests.support import QUICK

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and limits"),
    pytest.mark.usefixtures("on_cpu"),
]


@pytest.fixture(scope="module")
def start(phantoms):
    processes = []

    def call(workdir, *flags):
        train = "steps=1200", "validate_every=200", "validation_films=2", "log_every=10"
        words = [*QUICK, *(f"--config.train.{value}" for value in train)]
        words += [f"--data={phantoms}", f"--workdir={workdir}"]
        command = [sys.executable, "-m", "jcxr.main", *words, *flags]
        processes.append(
            subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        )
        return processes[-1]

    yield call
    for process in processes:
        process.kill()


def wait_for(process, workdir, step):
    while not any(row["step"] >= step for row in read_log(workdir)):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)


def finish(process, status):
    messages = process.communicate(timeout=300)[1]
    assert process.returncode == status, messages
    assert "Traceback" not in messages
    return messages


def test_after_kills_ctrl_c_and_a_full_disk_the_weights_are_those_of_an_unbroken_run(
    start, tmp_path
):
    unbroken, broken = tmp_path / "unbroken", tmp_path / "a broken one"
    finish(start(unbroken), 0)

    process = start(broken)
    wait_for(process, broken, 200)  # Its checkpoint is about to be written.
    process.kill()
    process.wait()

    process = start(broken)
    wait_for(process, broken, 250)
    process.send_signal(signal.SIGINT)
    assert "Stopped and saved at step" in finish(process, 130)

    process = start(broken)
    wait_for(process, broken, read_log(broken)[-1]["step"] + 1)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (50_000, 50_000))
    assert "Free some" in finish(process, 1)

    assert "Resuming from step" in finish(start(broken), 0)
    for name in ("model.safetensors", "scores.csv"):
        assert (broken / name).read_bytes() == (unbroken / name).read_bytes()
    validations = [[row for row in read_log(f) if "val/loss" in row] for f in (broken, unbroken)]
    assert validations[0] == validations[1]
