"""Runs the whole GPU benchmark within ten minutes, and saves each line of it as it comes.

    python -m benchmarks.gpu --data montgomery shenzhen --torch-python PYTHON --out DIR
    python -m benchmarks.gpu --data ... --small    a rehearsal on the CPU

It times the step beside PyTorch, profiles it and times its variants, and then times the wait for
input, prediction and the race. A part that fails, or runs out of its time, is reported so, and the
rest go on.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

SECONDS = 590
TARGETS = "2 times eager PyTorch, 1.2 times compiled PyTorch, and under 5% input wait"


def parts(args: argparse.Namespace, scratch: str) -> dict[str, tuple[int, list[str]]]:
    """Returns the seconds that each part may take, and its arguments to Python, by its name."""
    data = ["--data", *args.data, f"--structures={args.structures}"]
    step = ["benchmarks.step", "--rounds=3", f"--torch-python={args.torch_python}"]
    variants = ["benchmarks.step.variants"]
    training = ["benchmarks.training", "--config=xraynet:paper", *data]
    training += ["--config.train.validation_films=0", "--config.train.steps=400"]
    predict = ["benchmarks.predict", f"{args.data[0]}/images", "--rounds=1", "--kinds=png"]
    race = ["benchmarks.race", *data, f"--peer-python={args.torch_python}", f"--out={scratch}"]
    race += ["--seeds=1", "--settings", "float32", "bfloat16"]
    if args.small:
        step += ["--width=8", "--shapes=2x64", "--settings", "float32", "float32-compiled"]
        variants += ["cpu", "--width=2", "--batch=1", "--size=32"]
        training += ["--config.model.width=4", "--config.data.size=32"]
        predict += ["--count=4"]
        race += ["--entries=quick:20,monai:2"]
    else:
        step += ["--gpu", "--width=64", "--shapes=17x350", "--compile-seconds=120"]
        variants += ["gpu"]
        predict += ["--count=2000"]
        race += ["--entries=quick:350,monai:1600"]
    limits = {"step": 160, "variants": 200, "input": 70, "prediction": 60, "race": SECONDS}
    commands = step, variants, training, predict, race
    return {
        name: (seconds * (10 if args.small else 1), ["-m", *words])
        for (name, seconds), words in zip(limits.items(), commands, strict=True)
    }


def run(words: Sequence[str], seconds: float, log: Path) -> str:
    """Runs Python for at most `seconds`, and returns "done", "failed" or "out of time"."""
    # JAX shares the GPU with PyTorch, so it must not take most of its memory.
    variables = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "PYTHONUNBUFFERED": "1"}
    with log.open("w") as file:
        command = [sys.executable, *words]
        process = subprocess.Popen(command, env=variables, stdout=file, process_group=0)
    try:
        return "failed" if process.wait(seconds) else "done"
    except subprocess.TimeoutExpired:
        return "out of time"
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)


def main(argv: Sequence[str] | None = None) -> None:
    """Runs each part in turn, and exits with status 1 unless all are done."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", required=True, help="with a split column")
    parser.add_argument("--structures", default="lungs")
    parser.add_argument("--torch-python", default=sys.executable, help="one with torch and monai")
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--only", nargs="+", help="the names of the parts to run")
    parser.add_argument(
        "--out", type=Path, default=Path("gpu-benchmark"), help="for each part's text"
    )
    args = parser.parse_args(argv)
    args.out.mkdir(parents=True, exist_ok=True)
    find_gpu = ["-c", "import jax; print(jax.devices('gpu')[0].device_kind)"]
    if not args.small and run(find_gpu, 60, args.out / "device.txt") != "done":
        sys.exit("JAX finds no GPU. Install jcxr[cuda], or rehearse on the CPU with --small.")
    print(f"Targets: {TARGETS}.")
    end = time.monotonic() + SECONDS - 10
    results = set()
    with tempfile.TemporaryDirectory() as scratch:
        for name, (seconds, words) in parts(args, scratch).items():
            if args.only and name not in args.only:
                continue
            start, log = time.monotonic(), args.out / f"{name}.txt"
            result = run(words, seconds if args.small else min(seconds, end - start), log)
            results.add(result)
            print(
                f"\n{name}\n{log.read_text()}({result}, {time.monotonic() - start:.0f} s)",
                flush=True,
            )
    sys.exit(results != {"done"})


if __name__ == "__main__":
    main()
