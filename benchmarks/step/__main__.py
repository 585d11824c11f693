"""Times X-RayNet's training step in jcxr, and in PyTorch at each of its settings.

    python -m benchmarks.step --torch-python .venv-torch/bin/python
    python -m benchmarks.step --gpu --width 64 --shapes 17x350,64x350

Both sides take each batch from the host.
"""

import argparse
import sys
from collections.abc import Mapping, Sequence

from benchmarks import contest, settings
from benchmarks.contest import OURS, Job, Reply, Side

SHAPES = "1x128,4x128,17x128,1x256,4x256,17x256,1x512,4x512,17x512"


def contenders(args: argparse.Namespace) -> dict[str, Side]:
    """Returns the contenders by name, with jcxr first."""
    ours = [sys.executable, "-m", "benchmarks.step.jax_side", "gpu" if args.gpu else "cpu"]
    theirs = [args.torch_python, "-m", "benchmarks.step.torch_side", "cuda" if args.gpu else "cpu"]
    return contest.contenders(ours, theirs, args.settings, gpu=args.gpu)


def play(job: Job, sides: Mapping[str, Side], args: argparse.Namespace) -> dict[str, list[Reply]]:
    """Returns each contender's replies: of all in turns or, with `--in-turn`, of one at a time."""
    groups = [{name: side} for name, side in sides.items()] if args.in_turn else [sides]
    replies: dict[str, list[Reply]] = {}
    for group in groups:
        with contest.started([job], group, args.compile_seconds) as ready:
            replies |= contest.take_turns(job, ready[job], args.rounds, args.turn)
    return replies


def product_rate(args: argparse.Namespace) -> float:
    """Returns the FLOP/s of a large matrix product, in whichever library is faster."""
    side = 8192 if args.gpu else 2048
    replies = play(("product", side), dict(list(contenders(args).items())[:2]), args)
    return 2 * side**3 / min(reply["seconds"] for own in replies.values() for reply in own)


def compare(args: argparse.Namespace, batch_size: int, size: int, peak_rate: float) -> bool:
    """Times the step on one shape of batch, prints the times, and says whether all took part."""
    sides = contenders(args)
    replies = play(("step", args.width, batch_size, size), sides, args)
    assert len({own[0]["parameters"] for own in replies.values()}) <= 1, "The networks differ."
    flops = replies[OURS][0]["flops"] if OURS in replies else 0
    for name, own in replies.items():
        seconds = contest.median_seconds(own)
        print(
            f"{batch_size:3} x {size} {name:35}{own[0]['version']:19}{seconds:8.4f} s "
            f"{flops / seconds / peak_rate:5.0%} of the product's rate {own[-1]['peak_gb']:6.2f} GB"
        )
    print(contest.verdict(replies), flush=True)
    return len(replies) == len(sides)


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """Parses the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch-python", default=sys.executable, help="a Python that has torch")
    parser.add_argument("--width", type=int, default=32, help="32 is X-RayNet-2, 64 X-RayNet-1")
    parser.add_argument("--shapes", default=SHAPES, help="each is BATCHxSIZE")
    parser.add_argument("--settings", nargs="+", help="PyTorch's; default: all for this machine")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--turn", type=float, default=0.5, help="its least seconds")
    parser.add_argument("--compile-seconds", type=float, help="after which a contender is left out")
    parser.add_argument("--gpu", action="store_true", help="in bfloat16; else float32 on the CPU")
    parser.add_argument("--in-turn", action="store_true", help="one process in memory at a time")
    args = parser.parse_args(argv)
    args.settings = args.settings or (
        settings.GPU_SETTINGS if args.gpu else settings.cpu_settings()
    )
    return args


def main(argv: Sequence[str] | None = None) -> None:
    """Prints the machine's peak rate, and then the contenders' times on each shape."""
    args = parse(argv)
    peak_rate = product_rate(args)
    print(f"Matrix product: {peak_rate / 1e9:,.0f} GFLOP/s", flush=True)
    shapes = [map(int, shape.split("x")) for shape in args.shapes.split(",")]
    took_part = [compare(args, batch_size, size, peak_rate) for batch_size, size in shapes]
    if not all(took_part):
        sys.exit("Some contenders were left out.")


if __name__ == "__main__":
    main()
