"""Times each kind of convolution, and each network, in jcxr and in PyTorch, on a CPU.

    python -m benchmarks.parts --torch-python .venv-peer/bin/python

A convolution is timed with its gradients. A step is Dice loss, clipping and AdamW. A prediction is
one pass of each film, on threads in jcxr and as a batch in PyTorch. jcxr is set beside PyTorch's
fastest setting for each.
"""

import argparse
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from benchmarks import contest, settings
from benchmarks.contest import OURS, Job, Side
from benchmarks.parts.subjects import CONVOLUTIONS, NETWORKS


def compare(sides: Mapping[str, Side], subject: Job, args: argparse.Namespace) -> None:
    """Times one subject in jcxr and at each of PyTorch's settings, and prints a line.

    Args:
        subject: its kind, its name, the number of films, and for a network their side.
    """
    with contest.started([subject], sides) as ready:
        replies = contest.take_turns(subject, ready[subject], args.rounds, args.turn)
    ours, theirs, *_ = replies.values()
    kind, name, films = subject[:3]
    print(
        f"{kind:12}{name:28}{films:2} films{1000 * contest.median_seconds(ours):8.1f} ms, with "
        f"{ours[0]['parameters'] / theirs[0]['parameters']:.3f} of PyTorch's parameters. "
        f"{contest.verdict(replies)}",
        flush=True,
    )


def main(argv: Sequence[str] | None = None) -> None:
    """Prints a line for each convolution, and for each network's step and predictions."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch-python", default=sys.executable, help="has race/requirements.txt")
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--size", type=int, default=256, help="of the networks' films")
    parser.add_argument("--settings", nargs="+", default=settings.cpu_settings(), help="PyTorch's")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--turn", type=float, default=0.5, help="its least seconds")
    parser.add_argument("--only", nargs="+", default=[""], help="words of the rows to time")
    args = parser.parse_args(argv)
    convolutions: list[Any] = [("convolution", name, args.batch) for name in CONVOLUTIONS]
    networks = [("step", name, args.batch, args.size) for name in NETWORKS]
    for name in NETWORKS:
        networks += [("prediction", name, films, args.size) for films in sorted({1, args.batch})]
    ours = [sys.executable, "-m", "benchmarks.parts.jax_side", str(args.batch)]
    theirs = [args.torch_python, "-m", "benchmarks.parts.torch_side"]
    sides = contest.contenders(ours, theirs, args.settings)
    # A lone layer maps its results afresh, which one within a network does not.
    for_layers = sides | {OURS: Side(ours, settings.KEEP_MEMORY)}
    for subject in convolutions + networks:
        if any(words in " ".join(subject[:2]) for words in args.only):
            compare(for_layers if subject in convolutions else sides, subject, args)


if __name__ == "__main__":
    main()
