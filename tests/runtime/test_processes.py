"""Tests real processes on loopback, started by launch/local.sh."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from safetensors.numpy import load_file

from jcxr.errors import InputError
from jcxr.runtime.cluster import jax_internals
from jcxr.runtime.cluster.process_group import ProcessGroup
from jcxr.training.logs import read_log
from tests.support import QUICK, TINY, rows_of, summary_of, until

SCRIPT = Path(__file__).parents[2] / "launch/local.sh"

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="finds processes in /proc"),
    pytest.mark.usefixtures("on_cpu"),
]


@pytest.fixture
def launch():
    started = []

    def call(count, devices, *arguments):
        variables = os.environ | {"PYTHON": sys.executable, "JAX_NUM_CPU_DEVICES": str(devices)}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        command = [SCRIPT, str(count), *map(str, arguments)]
        started.append(subprocess.Popen(command, env=variables, process_group=0, **pipes))
        return started[-1]

    yield call
    for launcher in started:
        if launcher.poll() is None:
            os.killpg(launcher.pid, signal.SIGKILL)


def finish(launcher, status):
    output = launcher.communicate(timeout=300)[0]
    assert launcher.returncode == status, output
    assert "Traceback" not in output
    return output


def process_of(launcher, index):
    children = Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split()
    return int(children[index])  # In the order of their birth.


def listening_addresses(pid):
    sockets = {os.readlink(path) for path in Path(f"/proc/{pid}/fd").iterdir() if path.is_socket()}
    tables = "".join(path.read_text() for path in Path(f"/proc/{pid}/net").glob("tcp*"))
    rows = (line.split() for line in tables.splitlines())
    return {r[1].partition(":")[0] for r in rows if r[3] == "0A" and f"socket:[{r[9]}]" in sockets}


def test_two_processes_of_two_devices_equal_one_process_on_a_batch_of_17(
    launch, phantoms, tmp_path, jcxr_cli
):
    arguments = [
        *TINY,
        "--config.train.batch_size=17",
        "--config.train.steps=6",
        "--data",
        phantoms,
    ]
    one, two = tmp_path / "one", tmp_path / "two of them"
    assert jcxr_cli("train", *arguments, "--workdir", one).status == 0
    output = finish(launch(2, 2, *arguments, "--workdir", two), 0)
    assert ("4 x cpu in 2 processes" in output, output.count("Report:")) == (True, 1)
    ours, theirs = (load_file(folder / "model.safetensors") for folder in (one, two))
    for name in ours:
        np.testing.assert_allclose(theirs[name], ours[name], rtol=0, atol=1e-5)
    assert rows_of(two / "scores.csv") == rows_of(one / "scores.csv")
    assert read_log(two)[1:] == [pytest.approx(row) for row in read_log(one)[1:]]
    assert len(list((two / "tensorboard").iterdir())) == 1


def test_two_processes_share_the_teaching_and_learn_heads_as_one_does(
    launch, run, phantoms, tmp_path, jcxr_cli
):
    data = shutil.copytree(phantoms, tmp_path / "data")
    for path in sorted(data.glob("masks/*/*[13579].png")):
        path.unlink()
    rows = [
        f"synthetic_{n:04},{'test' if n > 15 else 'train'},{'ab'[n % 3 % 2]}" for n in range(20)
    ]
    (data / "cases.csv").write_text("\n".join(["id,split,kind", *rows]))
    arguments = [*QUICK, "--config.optimiser.name=adam", "--config.train.steps=6", "--data", data]
    arguments += [f"--config.teacher.model={run}", "--config.heads=kind"]
    arguments += ["--config.train.batch_size=3"]
    one, two = tmp_path / "one", tmp_path / "two"
    assert "it learns from 8 of them" in jcxr_cli("train", *arguments, "--workdir", one).err
    finish(launch(2, 1, *arguments, "--workdir", two), 0)
    ours, theirs = (load_file(folder / "model.safetensors") for folder in (one, two))
    for name in ours:
        np.testing.assert_allclose(theirs[name], ours[name], rtol=0, atol=1e-4)
    assert summary_of(two)["labels"]["kind"]["n"] == summary_of(one)["labels"]["kind"]["n"] > 0


def test_after_a_sigterm_a_kill_and_a_move_to_one_process_the_weights_are_an_unbroken_runs(
    launch, run, phantoms, tmp_path, jcxr_cli
):
    arguments = [*TINY, "--data", phantoms, "--workdir", tmp_path, "--config.train.log_every=1"]
    launcher = launch(2, 1, *arguments)
    until(lambda: read_log(tmp_path))
    loopback = {"0100007F", "0000000000000000FFFF00000100007F"}
    for index in range(2):
        assert set() < listening_addresses(process_of(launcher, index)) <= loopback
    os.kill(process_of(launcher, 1), signal.SIGTERM)
    output, saved = finish(launcher, 143), read_log(tmp_path)[-1]["step"]
    assert output.count(f"Stopped and saved at step {saved}.") == 1

    launcher = launch(2, 1, *arguments)
    until(lambda: read_log(tmp_path)[-1]["step"] > saved + 5)
    os.kill(process_of(launcher, 1), signal.SIGKILL)
    assert "lost contact" in finish(launcher, 1)

    assert "Resuming from step" in jcxr_cli("train", *arguments).err
    assert (tmp_path / "model.safetensors").read_bytes() == (run / "model.safetensors").read_bytes()


def test_faults_that_any_process_finds_are_told_once(launch, phantoms, tmp_path):
    data = shutil.copytree(phantoms, tmp_path / "data")
    for name in ("synthetic_0000.png", "synthetic_0001.png"):
        (data / "images" / name).write_bytes(b"")
    output = finish(launch(2, 1, *TINY, "--data", data, "--workdir", tmp_path / "run"), 2)
    assert [output.count(text) for text in ("jcxr:", "0000.png", "0001.png")] == [1, 1, 1]


@pytest.mark.parametrize(
    ("command", "address", "count", "message"),
    [
        ("evaluate", "127.0.0.1", "2", "Set them to HOST:PORT"),
        ("evaluate", "127.0.0.1:9", "1", "Set them to HOST:PORT"),
        ("study", "127.0.0.1:9", "2", "runs in one process"),
    ],
)
def test_a_wrong_environment_is_a_wrong_call(
    command, address, count, message, jcxr_cli, monkeypatch
):
    for name, value in (("COORDINATOR", address), ("PROCESSES", count), ("PROCESS", "1")):
        monkeypatch.setenv(f"JCXR_{name}", value)
    result = jcxr_cli(command, "--data=data", "--out=out")
    assert (result.status, message in result.err) == (2, True)


@pytest.fixture
def joins(monkeypatch):
    """Notes the options of each call to join a cluster, in place of joining one."""
    calls = []
    for name, value in (("COORDINATOR", "127.0.0.1:9"), ("PROCESSES", "2"), ("PROCESS", "1")):
        monkeypatch.setenv(f"JCXR_{name}", value)
    monkeypatch.setattr(jax.distributed, "initialize", lambda **options: calls.append(options))
    monkeypatch.setattr(jax_internals, "bind_cpu_collectives", lambda *_: None)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    return calls


@pytest.mark.parametrize(("given", "seconds"), [("", 300), ("3600", 3600)])
def test_the_environment_sets_how_long_to_wait_for_the_others(given, seconds, joins, monkeypatch):
    monkeypatch.setenv("JCXR_JOIN_SECONDS", given)
    ProcessGroup.from_environment()
    assert [options["initialization_timeout"] for options in joins] == [seconds]


@pytest.mark.parametrize("given", ["0", "1h", "3601"])
def test_a_wait_that_jax_would_not_keep_is_refused(given, joins, monkeypatch):
    monkeypatch.setenv("JCXR_JOIN_SECONDS", given)
    with pytest.raises(InputError, match=r"JCXR_JOIN_SECONDS.*from 1 to 3600"):
        ProcessGroup.from_environment()
    assert not joins
