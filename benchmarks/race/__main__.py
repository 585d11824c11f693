"""Races jcxr against its peers to an accurate model, whole process against whole process.

    python -m benchmarks.race --data montgomery shenzhen --structures lungs \
        --peer-python .venv-race/bin/python --out race

Each entry is CONTENDER:STEPS[:SEEDS], trained with a schedule of that length; 0 steps
leave jcxr's recipe as it ships. The same command goes on with a race that was stopped. Flags such
as --config.data.size=64 go to `jcxr train`. Each peer's entry first runs at each of PyTorch's
settings, and races at the fastest.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import jcxr
from benchmarks import settings
from benchmarks.race import standings
from benchmarks.race.course import Course, Predict
from jcxr.data.case import Case

ENTRIES = "quick:200,quick:350,random:600,monai:1600,smp:200,compact:0:1,nnunet:12:1"
CONFIGS = {
    "quick": ["--config=compact:quick"],
    "random": ["--config=compact:quick", "--config.encoder_weights=none"],
    "compact": ["--config=compact"],
}
PEERS = {
    "monai": ["benchmarks.race.torch_peer", "monai"],
    "smp": ["benchmarks.race.torch_peer", "smp"],
    "nnunet": ["benchmarks.race.nnunet_peer"],
}

# A run's seconds, the cases to score it on, and a function that gives their masks.
Outcome = tuple[float, list[Case], Predict]


def timed(
    command: Sequence[str | Path],
    variables: dict[str, str],
    folder: Path,
    limit: float | None = None,
) -> float:
    """Runs a command, with its output logged beside `folder`, and returns its seconds."""
    with Path(f"{folder}.log").open("a") as log:
        start = time.monotonic()
        environment = os.environ | variables
        subprocess.run(command, env=environment, stdout=log, stderr=log, check=True, timeout=limit)
        return time.monotonic() - start


def run_jcxr(
    course: Course, name: str, steps: int, seed: int, folder: Path, flags: Sequence[str]
) -> Outcome:
    """Trains with jcxr, with nothing compiled before.

    Its time includes scoring and the report, as no peer's does.
    """
    command = [sys.executable, "-m", "jcxr.main", *CONFIGS[name]]
    command += ["--data", *map(str, course.data), f"--structures={','.join(course.structures)}"]
    command += [f"--config.seed={seed}", f"--workdir={folder / 'run'}", *flags]
    if steps:
        command.append(f"--config.train.steps={steps}")
    seconds = timed(command, {"JAX_COMPILATION_CACHE_DIR": str(folder / "compiled")}, folder)
    model = jcxr.load(folder / "run")
    return seconds, course.test + course.disturbed, lambda _, film: model.predict(film).masks


def run_peer(
    course: Course, name: str, steps: int, seed: int, folder: Path, args: argparse.Namespace
) -> Outcome:
    """Trains a peer. The disturbed films are predicted by a second process, which is not timed."""

    def run(cases: Sequence[Case], setting: str, limit: float | None = None) -> float:
        command = [args.peer_python, "-m", *PEERS[name], str(course.write(cases)), str(folder)]
        variables = settings.variables(setting) | {"TORCHINDUCTOR_CACHE_DIR": f"{folder}/compiled"}
        return timed([*command, f"--steps={steps}", f"--seed={seed}"], variables, folder, limit)

    def run_afresh(setting: str, limit: float | None = None) -> float:
        shutil.rmtree(folder, ignore_errors=True)
        return run(course.test, setting, limit)

    # nnU-Net chooses its own precision, and whether to compile.
    choices = ["float32-kept"] if name == "nnunet" else args.settings
    chosen = course.out / f"{name}-{steps}.setting"
    if not chosen.exists():
        is_open = len(choices) > 1
        chosen.write_text(settings.fastest_process(choices, run_afresh) if is_open else choices[0])
    seconds = run_afresh(chosen.read_text())
    disturbed = [] if name == "nnunet" else course.disturbed
    if disturbed:
        run(disturbed, chosen.read_text())
    return seconds, course.test + disturbed, course.saved_masks(folder)


def run_entry(
    course: Course, name: str, steps: int, seed: int, args: argparse.Namespace
) -> standings.Result:
    """Returns the result of one entry and seed, which is run unless an earlier call saved it."""
    folder = course.out / f"{name}-{steps}-{seed}"
    result = folder.with_suffix(".json")
    if not result.exists():
        shutil.rmtree(folder, ignore_errors=True)
        if name in CONFIGS:
            seconds, cases, predict = run_jcxr(course, name, steps, seed, folder, args.train_flags)
        else:
            seconds, cases, predict = run_peer(course, name, steps, seed, folder, args)
        dice = course.dice(cases, predict)
        result.write_text(
            json.dumps({"name": name, "steps": steps, "seconds": seconds, "dice": dice})
        )
        print(f"{folder.name}: {seconds:.1f} s", file=sys.stderr, flush=True)
    return json.loads(result.read_text())


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """Parses the command line. The flags for `jcxr train` become `train_flags`."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, nargs="+", required=True, help="with a split column")
    parser.add_argument("--structures", required=True, metavar="A,B")
    parser.add_argument("--peer-python", required=True, help="a Python that has the peers")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--entries", default=ENTRIES)
    parser.add_argument("--settings", nargs="+", default=settings.cpu_settings(), help="PyTorch's")
    parser.add_argument("--seeds", type=int, default=3)
    args, flags = parser.parse_known_args(argv)
    if unknown := [flag for flag in flags if not flag.startswith("--config")]:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    args.train_flags = flags
    return args


def main(argv: Sequence[str] | None = None) -> None:
    """Runs every entry, prints the standings and plots them in `race.png`."""
    args = parse(argv)
    course = Course(args.data, args.structures.split(","), args.out.resolve())
    results = []
    for seed in range(args.seeds):
        for entry in args.entries.split(","):
            name, steps, *own_seeds = entry.split(":")
            if not own_seeds or seed < int(own_seeds[0]):
                results.append(run_entry(course, name, int(steps), seed, args))
    print(standings.table(results))
    standings.plot(results, args.out / "race.png")


if __name__ == "__main__":
    main()
