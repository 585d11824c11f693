"""Kills a run at random moments, and times how soon the others stop when one process is lost.

    python -m benchmarks.faults --kills 20

The run is two processes on loopback, started with no launcher to help them. It saves after every
step, so that many kills fall within a save. It must end with an unbroken run's weights. Any other
flags go to `jcxr train`, as in --config.train.steps=100.
"""

import argparse
import contextlib
import os
import random
import resource
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from jcxr.data.phantoms.dataset import write_phantoms
from jcxr.training.logs import read_log

WORDS = [
    *("--config=xraynet", "--config.model.width=4", "--config.data.size=32"),
    *("--config.train.steps=600", "--config.train.batch_size=5", "--config.train.validate_every=5"),
]
OFTEN = "--config.train.checkpoint_seconds=0"
# A stopped process is silent but keeps its sockets, like a host that has lost its power.
EVENTS = "SIGTERM:0,SIGTERM:1,SIGSTOP:0,SIGSTOP:1"


@contextlib.contextmanager
def launch(workdir: Path, *flags: str) -> Iterator[list[subprocess.Popen[bytes]]]:
    """Starts the two processes of a run, and kills any that are left when the block ends."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    words = [*WORDS, *flags, f"--data={workdir.parent / 'data'}", f"--workdir={workdir}"]
    shared = {"JCXR_COORDINATOR": address, "JCXR_PROCESSES": "2", "JAX_NUM_CPU_DEVICES": "1"}
    with Path(f"{workdir}.log").open("a") as log:
        processes = [
            subprocess.Popen(
                [sys.executable, "-m", "jcxr.main", *words],
                env=os.environ | shared | {"JCXR_PROCESS": str(index)},
                stdout=log,
                stderr=log,
            )
            for index in range(2)
        ]
    try:
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def saved_step(workdir: Path) -> int:
    """Returns the step of the latest finished checkpoint, or 0 if there is none."""
    return max(
        (int(p.name) for p in workdir.glob("checkpoints/*") if p.name.isdecimal()), default=0
    )


def disturb(
    workdir: Path, flags: Sequence[str], victim: int, number: signal.Signals, delay: float
) -> None:
    """Signals one process, `delay` seconds after a new step, and prints how the other ends."""
    saved_before = saved_step(workdir)
    logged_before = len(read_log(workdir))
    with launch(workdir, *flags, OFTEN) as processes:
        while len(read_log(workdir)) <= logged_before:
            all_alive = all(process.poll() is None for process in processes)
            assert all_alive, Path(f"{workdir}.log").read_text()
            time.sleep(0.01)
        time.sleep(delay)
        processes[victim].send_signal(number)
        start = time.monotonic()
        status = processes[1 - victim].wait()
        seconds = time.monotonic() - start
    assert saved_step(workdir) >= saved_before, "A checkpoint was lost."
    within = ", within a save" if any(workdir.glob("checkpoints/*tmp*")) else ""
    print(
        f"{number.name} to process {victim} after step {saved_step(workdir)}{within}: "
        f"the other ended in {seconds:.1f} s, with status {status}",
        flush=True,
    )


def finish_and_compare(broken: Path, unbroken: Path, flags: Sequence[str]) -> None:
    """Takes the disturbed run and a new one to their ends, and requires the same files of both."""
    for workdir in (broken, unbroken):
        with launch(workdir, *flags) as processes:
            statuses = [process.wait() for process in processes]
        assert statuses == [0, 0], Path(f"{workdir}.log").read_text()
    assert not any(broken.glob("checkpoints/damaged*")), "A kill damaged a checkpoint."
    for name in ("model.safetensors", "scores.csv"):
        assert (broken / name).read_bytes() == (unbroken / name).read_bytes(), name
    print("The model and its scores are the unbroken run's, byte for byte.")


def main(argv: Sequence[str] | None = None) -> None:
    """Prints a line for each signal, then finishes the run and compares it with an unbroken one."""
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--events", default=EVENTS, help="each SIGNAL:PROCESS, before the kills")
    parser.add_argument("--delay", type=float, default=2, help="the most seconds before a signal")
    parser.add_argument("--films", type=int, default=30)
    parser.add_argument("--signals-only", action="store_true", help="leave the run unfinished")
    args, flags = parser.parse_known_args(argv)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    rng = random.Random(args.seed)
    events = []
    for event in filter(None, args.events.split(",")):
        name, index = event.split(":")
        events.append((signal.Signals[name], int(index)))
    events += [(signal.SIGKILL, rng.randrange(2)) for _ in range(args.kills)]
    with tempfile.TemporaryDirectory() as scratch:
        broken, unbroken = Path(scratch, "broken"), Path(scratch, "unbroken")
        write_phantoms(Path(scratch, "data"), args.films, size=64)
        for number, victim in events:
            disturb(broken, flags, victim, number, rng.uniform(0, args.delay))
        if not args.signals_only:
            finish_and_compare(broken, unbroken, flags)


if __name__ == "__main__":
    main()
