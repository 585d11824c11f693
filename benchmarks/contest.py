"""Has processes take turns at one job, and sets jcxr beside the fastest of the others.

In turns, a change in the machine's speed falls on all of them. Each process answers requests as
`benchmarks.parts.subjects.serve` does.
"""

import contextlib
import json
import math
import os
import statistics
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from concurrent import futures
from typing import Any, NamedTuple

from benchmarks import settings

OURS = "jcxr"
HOPELESS = 3  # A setting that takes so many times as long as PyTorch's fastest takes no turns.

Job = tuple[Any, ...]  # A kind of subject, and the arguments of its builder.
Reply = dict[str, Any]
Processes = dict[str, subprocess.Popen[str]]


class Side(NamedTuple):
    """Holds the command that starts one contender, and the variables added to its environment."""

    command: list[str]
    variables: Mapping[str, str]

    def start(self) -> subprocess.Popen[str]:
        """Starts the contender, which then waits for requests on standard input."""
        pipe, environment = subprocess.PIPE, {**os.environ, **self.variables}
        return subprocess.Popen(self.command, env=environment, stdin=pipe, stdout=pipe, text=True)


def contenders(
    ours: list[str], theirs: list[str], peer_settings: Sequence[str], *, gpu: bool = False
) -> dict[str, Side]:
    """Returns jcxr, and then PyTorch at each of its settings, by name."""
    own = settings.HUGE_PAGES | {"JAX_PLATFORMS": "cpu"}
    sides = {OURS: Side(ours, {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"} if gpu else own)}
    for setting in peer_settings:
        sides[f"PyTorch, {setting}"] = Side(theirs, settings.variables(setting))
    return sides


def ask(process: subprocess.Popen[str], count: int, job: Job) -> Reply:
    """Has a contender do `job` so many times, and returns its reply."""
    assert process.stdout
    print(json.dumps([count, *job]), file=process.stdin, flush=True)
    if not (line := process.stdout.readline()):
        raise ChildProcessError(f"{process.args!r} failed.")
    return json.loads(line)


@contextlib.contextmanager
def started(
    jobs: Sequence[Job], sides: Mapping[str, Side], seconds: float | None = None
) -> Iterator[dict[Job, Processes]]:
    """Starts a process for each job and side, and gives those that compile within `seconds`."""
    processes = {(job, name): side.start() for job in jobs for name, side in sides.items()}
    with futures.ThreadPoolExecutor(len(processes)) as pool:
        try:
            first = {key: pool.submit(ask, each, 1, key[0]) for key, each in processes.items()}
            futures.wait(first.values(), seconds)
            ready: dict[Job, Processes] = {job: {} for job in jobs}
            for (job, name), future in first.items():
                if future.done() and not future.exception():
                    ready[job][name] = processes[job, name]
                else:
                    print(f"{name}: {'failed' if future.done() else 'out of time'}", flush=True)
                    processes[job, name].kill()
            yield ready
        finally:
            for process in processes.values():
                process.kill()
                process.wait()


def take_turns(
    job: Job, processes: Processes, rounds: int, seconds: float
) -> dict[str, list[Reply]]:
    """Returns each contender's reply in each round, or one reply if it is far too slow.

    Args:
        seconds: the least length of a turn.
    """

    def warmed_up(process: subprocess.Popen[str]) -> Reply:
        ask(process, 2, job)  # After standing idle, a process finds its memory cold.
        return ask(process, 1, job)

    def turn(process: subprocess.Popen[str]) -> Reply:
        return ask(process, math.ceil(seconds / warmed_up(process)["seconds"]), job)

    trials = {name: warmed_up(process) for name, process in processes.items()}
    theirs = [reply["seconds"] for name, reply in trials.items() if name != OURS]
    limit = max(HOPELESS * min(theirs, default=math.inf), seconds)
    playing = [name for name in processes if name == OURS or trials[name]["seconds"] <= limit]
    replies = [{name: turn(processes[name]) for name in playing} for _ in range(rounds)]
    return {
        name: [each[name] for each in replies] if name in playing else [trials[name]]
        for name in processes
    }


def median_seconds(replies: Sequence[Reply]) -> float:
    """Returns the median of one contender's times."""
    return statistics.median(reply["seconds"] for reply in replies)


def verdict(replies: Mapping[str, Sequence[Reply]]) -> str:
    """Says how jcxr compares with the fastest of the others, round by round."""
    rivals = [name for name in replies if name != OURS]
    if OURS not in replies or not rivals:
        return "There is nothing to compare."
    fastest = min(rivals, key=lambda name: median_seconds(replies[name]))
    pairs = zip(replies[fastest], replies[OURS], strict=False)
    ratios = [theirs["seconds"] / ours["seconds"] for theirs, ours in pairs]
    return (
        f"jcxr is {statistics.median(ratios):.2f} times as fast "
        f"({min(ratios):.2f} to {max(ratios):.2f}) as {fastest}."
    )
