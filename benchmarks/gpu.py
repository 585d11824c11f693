"""Runs the whole GPU benchmark within ten minutes: the step, the wait for input, and the race.

    python -m benchmarks.gpu --data montgomery shenzhen --torch-python .venv-race/bin/python
    python -m benchmarks.gpu --data ... --small    a rehearsal on the CPU

A part that fails, or runs out of its time, is reported so, and the rest go on.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence

SECONDS = 590
TARGETS = "2 times eager PyTorch, 1.2 times compiled PyTorch, and under 5% input wait"


def parts(args: argparse.Namespace, scratch: str) -> list[tuple[str, int, list[str]]]:
    """Returns each part's title, the seconds that it may take, and its arguments to Python."""
    if args.small:
        step = ["--compiled", "--width=8", "--shapes=2x64"]
    else:
        step = ["--gpu", "--width=64", "--shapes=17x350,64x350"]
    step += ["--rounds=3", f"--torch-python={args.torch_python}"]
    data = ["--data", *args.data, f"--structures={args.structures}"]
    run = ["--config=xraynet:paper", "--config.train.validation_films=0", *data]
    run += ["--config.train.steps=400"]
    if args.small:
        run += ["--config.model.width=4", "--config.data.size=32"]
    race = [*data, f"--peer-python={args.torch_python}", f"--out={scratch}", "--seeds=1"]
    race += ["--entries=" + ("quick:20,monai:20" if args.small else "quick:600,monai:1600")]
    return [
        ("X-RayNet-1's step", 300, ["-m", "benchmarks.step", *step]),
        ("Time lost to input, in a real run", 110, ["-m", "benchmarks.training", *run]),
        ("The race to an accurate model", SECONDS, ["-m", "benchmarks.race", *race]),
    ]


def run(words: Sequence[str], seconds: float) -> str:
    """Runs Python for at most `seconds`, and returns "done", "failed" or "out of time"."""
    # JAX shares the GPU with PyTorch, so it must not take most of its memory.
    variables = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    process = subprocess.Popen([sys.executable, *words], env=variables, process_group=0)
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
    args = parser.parse_args(argv)
    if not args.small and run(["-c", "import jax; print(jax.devices('gpu'))"], 60) != "done":
        sys.exit("JAX finds no GPU. Install jcxr[cuda], or rehearse on the CPU with --small.")
    print(f"Targets: {TARGETS}.")
    end = time.monotonic() + SECONDS - 10
    results = set()
    with tempfile.TemporaryDirectory() as scratch:
        for title, seconds, words in parts(args, scratch):
            print(f"\n{title}", flush=True)
            start = time.monotonic()
            result = run(words, min(seconds, end - start))
            results.add(result)
            print(f"({result}, {time.monotonic() - start:.0f} s)", flush=True)
    sys.exit(results != {"done"})


if __name__ == "__main__":
    main()
