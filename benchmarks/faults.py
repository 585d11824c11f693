"""Kills a run at random moments, and times how soon the others stop when one process is lost.

    python -m benchmarks.faults --kills 20

The run is two processes on loopback, started with no launcher to help them. It saves after every
step, so that many kills fall within a save. It must end with an unbroken run's weights.
"""

import argparse
import os
import random
import resource
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from jcxr.data.phantoms.dataset import write_phantoms
from jcxr.training.logs import read_log

WORDS = [
    *("--config=xraynet", "--config.model.width=4", "--config.data.size=32"),
    *("--config.train.steps=600", "--config.train.batch_size=5", "--config.train.validate_every=5"),
]
OFTEN = "--config.train.checkpoint_seconds=0"


def launch(workdir, *flags):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    words = [*WORDS, *flags, f"--data={workdir.parent / 'data'}", f"--workdir={workdir}"]
    shared = {"JCXR_COORDINATOR": address, "JCXR_PROCESSES": "2", "JAX_NUM_CPU_DEVICES": "1"}
    with Path(f"{workdir}.log").open("a") as log:
        return [
            subprocess.Popen(
                [sys.executable, "-m", "jcxr.main", *words],
                env=os.environ | shared | {"JCXR_PROCESS": str(index)},
                stdout=log,
                stderr=log,
            )
            for index in range(2)
        ]


def saved_step(workdir):
    return max(
        (int(p.name) for p in workdir.glob("checkpoints/*") if p.name.isdecimal()), default=0
    )


def disturb(workdir, victim, number, delay):
    """Signals one process, `delay` after a new step. Prints how the other ends."""
    before, logged = saved_step(workdir), len(read_log(workdir))
    processes = launch(workdir, OFTEN)
    while len(read_log(workdir)) <= logged:
        assert all(each.poll() is None for each in processes), Path(f"{workdir}.log").read_text()
        time.sleep(0.01)
    time.sleep(delay)
    processes[victim].send_signal(number)
    start = time.monotonic()
    status = processes[1 - victim].wait()
    seconds = time.monotonic() - start
    processes[victim].kill()
    processes[victim].wait()
    assert saved_step(workdir) >= before, "A checkpoint was lost."
    within = ", within a save" * any(workdir.glob("checkpoints/*tmp*"))
    print(
        f"{number.name} to process {victim} after step {saved_step(workdir)}{within}: "
        f"the other ended in {seconds:.1f} s, with status {status}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    rng = random.Random(args.seed)
    # A stopped process is silent but keeps its sockets, like a host that has lost its power.
    events = [(n, victim) for n in (signal.SIGTERM, signal.SIGSTOP) for victim in (0, 1)]
    events += [(signal.SIGKILL, rng.randrange(2)) for _ in range(args.kills)]
    with tempfile.TemporaryDirectory() as scratch:
        broken, unbroken = Path(scratch, "broken"), Path(scratch, "unbroken")
        write_phantoms(Path(scratch, "data"), 30, size=64)
        for number, victim in events:
            disturb(broken, victim, number, rng.uniform(0, 2))
        for workdir in (broken, unbroken):
            assert [process.wait() for process in launch(workdir)] == [0, 0]
        assert not any(broken.glob("checkpoints/damaged*")), "A kill damaged a checkpoint."
        for name in ("model.safetensors", "scores.csv"):
            assert (broken / name).read_bytes() == (unbroken / name).read_bytes(), name
        print("The model and its scores are the unbroken run's, byte for byte.")


if __name__ == "__main__":
    main()
