"""Races jcxr against its peers to an accurate model, whole process against whole process.

    python -m benchmarks.race --data montgomery shenzhen --structures lungs \
        --peer-python .venv-race/bin/python --out race

Each entry is CONTENDER:STEPS[:SEEDS], trained from scratch with a schedule of that length; 0 steps
leave jcxr's recipe as it ships. The same command goes on with a race that was stopped.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import jcxr
from benchmarks.allocators import KEEP_MEMORY
from benchmarks.race import standings
from benchmarks.race.course import Course

ENTRIES = "quick:200,quick:400,quick:600,monai:1600,smp:200,compact:0:1,nnunet:12:1"
CONFIGS = {"quick": "compact:quick", "compact": "compact"}
PEERS = {
    "monai": ["torch_peer.py", "monai"],
    "smp": ["torch_peer.py", "smp"],
    "nnunet": ["nnunet_peer.py"],
}


def timed(command, variables, folder):
    with Path(f"{folder}.log").open("a") as log:
        start = time.monotonic()
        subprocess.run(command, env=os.environ | variables, stdout=log, stderr=log, check=True)
        return time.monotonic() - start


def run_jcxr(course, name, steps, seed, folder):
    """With nothing compiled before. Its time includes scoring and the report, as no peer's does."""
    command = [
        sys.executable,
        "-m",
        "jcxr.main",
        f"--config={CONFIGS[name]}",
        "--data",
        *course.data,
    ]
    command += [f"--structures={','.join(course.structures)}", f"--config.seed={seed}"]
    command += [
        f"--workdir={folder / 'run'}",
        *([f"--config.train.steps={steps}"] if steps else []),
    ]
    seconds = timed(command, {"JAX_COMPILATION_CACHE_DIR": str(folder / "compiled")}, folder)
    model = jcxr.load(folder / "run")
    return seconds, course.test + course.disturbed, lambda _, film: model.predict(film).masks


def run_peer(course, name, steps, seed, folder, python):
    def run(cases):
        script, *words = PEERS[name]
        command = [python, Path(__file__).with_name(script), *words, course.write(cases), folder]
        return timed([*command, f"--steps={steps}", f"--seed={seed}"], KEEP_MEMORY, folder)

    seconds, disturbed = run(course.test), [] if name == "nnunet" else course.disturbed
    if disturbed:
        run(disturbed)
    return seconds, course.test + disturbed, course.saved_masks(folder)


def run_entry(course, name, steps, seed, python):
    folder = course.out / f"{name}-{steps}-{seed}"
    result = folder.with_suffix(".json")
    if not result.exists():
        shutil.rmtree(folder, ignore_errors=True)
        if name in CONFIGS:
            seconds, cases, predict = run_jcxr(course, name, steps, seed, folder)
        else:
            seconds, cases, predict = run_peer(course, name, steps, seed, folder, python)
        dice = course.dice(cases, predict)
        result.write_text(
            json.dumps({"name": name, "steps": steps, "seconds": seconds, "dice": dice})
        )
        print(f"{folder.name}: {seconds:.1f} s", file=sys.stderr, flush=True)
    return json.loads(result.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, nargs="+", required=True, help="with a split column")
    parser.add_argument("--structures", required=True, metavar="A,B")
    parser.add_argument("--peer-python", required=True, help="a Python that has the peers")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--entries", default=ENTRIES)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    course = Course(args.data, args.structures.split(","), args.out.resolve())
    entries = [[*entry.split(":"), args.seeds][:3] for entry in args.entries.split(",")]
    results = [
        run_entry(course, name, int(steps), seed, args.peer_python)
        for seed in range(args.seeds)
        for name, steps, seeds in entries
        if seed < int(seeds)
    ]
    print(standings.table(results))
    standings.plot(results, args.out / "race.png")


if __name__ == "__main__":
    main()
