import shlex
import shutil
from pathlib import Path

import pytest

from jcxr.training.logs import read_log
from tests.support import TINY, rows_of, until

pytestmark = pytest.mark.usefixtures("on_cpu")

SCRIPT = Path(__file__).parents[2] / "launch/slurm.sh"


def submit(slurm, flags, *words, **variables):
    return slurm("sbatch", "--parsable", "--output=%A.out", *flags, SCRIPT, *words, **variables)


def output(slurm, job):
    return (slurm.folder / f"{job}.out").read_text()


def test_two_nodes_save_on_a_warning_requeue_and_end_as_an_unbroken_run(
    slurm, phantoms, tmp_path, jcxr_cli
):
    run, workdir = tmp_path / "unbroken", tmp_path / "it's a $run"
    words = (
        "train",
        *TINY,
        "--config.train.steps=50",
        "--config.train.log_every=1",
        "--data",
        phantoms,
    )
    assert jcxr_cli(*words, "--workdir", run).status == 0
    job = submit(slurm, ["--nodes=2"], *words, "--workdir", workdir, JAX_NUM_CPU_DEVICES="1")
    until(lambda: read_log(workdir))
    slurm("scancel", "--signal=TERM", job)  # As Slurm does before the time limit.
    until(lambda: slurm.states(job) == {"PENDING"})
    slurm("scontrol", "update", f"JobId={job}", "StartTime=now+3")  # Slurm would wait two minutes.
    assert slurm.wait(job) == {"COMPLETED"}, output(slurm, job)
    for words in ("in 2 processes", "Stopped and saved at step", "Resuming from step"):
        assert words in output(slurm, job)
    assert (workdir / "model.safetensors").read_bytes() == (run / "model.safetensors").read_bytes()


def test_two_nodes_join_one_run_where_slurm_leaves_the_number_of_tasks_unset(slurm, tmp_path):
    stand_in = tmp_path / "jcxr"
    stand_in.write_text('#!/bin/sh\necho "$JCXR_PROCESS/$JCXR_PROCESSES@${JCXR_COORDINATOR%:*}"')
    stand_in.chmod(0o755)
    folder, script = shlex.quote(str(tmp_path)), shlex.quote(str(SCRIPT))
    command = f"unset SLURM_NTASKS SLURM_NPROCS; PATH={folder}:$PATH {script} train"
    flags = "--parsable", "--output=%A.out", "--nodes=2", "--ntasks-per-node=1"
    job = slurm("sbatch", *flags, f"--wrap={command}")
    assert slurm.wait(job) == {"COMPLETED"}
    assert sorted(output(slurm, job).split()) == ["0/2@127.0.0.1", "1/2@127.0.0.1"]


def test_one_node_saves_when_cancelled_and_stays_cancelled(slurm, phantoms, tmp_path):
    flags = "--config.train.steps=99999", "--config.train.validate_every=99999"
    job = submit(slurm, [], "train", *TINY, *flags, "--data", phantoms, "--workdir", tmp_path)
    until(lambda: read_log(tmp_path))
    slurm("scancel", job)
    assert slurm.wait(job) == {"CANCELLED"}
    assert "Stopped and saved at step" in output(slurm, job)


def test_an_array_predicts_a_folder(slurm, run, phantoms, tmp_path):
    films = shutil.copytree(phantoms / "images", tmp_path / "my films")
    words = "predict", films, "--model", run, "--out", tmp_path / "my results"
    assert slurm.wait(submit(slurm, ["--array=1-2"], *words)) == {"COMPLETED"}
    assert [bool(row["status"]) for row in rows_of(words[-1] / "results.csv")] == [True] * 20


def test_an_array_runs_a_study(slurm, run, phantoms, tmp_path):
    words = "study", "--model", run, "otsu", "--data", phantoms, "--out", tmp_path / "my study"
    assert slurm.wait(submit(slurm, ["--array=0-1"], *words)) == {"COMPLETED"}
    assert len({row["arm"] for row in rows_of(words[-1] / "table.csv")}) == 2
