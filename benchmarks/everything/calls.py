"""Makes one call of the Python interface, in a process that `benchmarks.everything` times.

python calls.py {read,load,predict,predict_many} FILMS
python calls.py train DATA --config NAME --run RUN
python calls.py evaluate DATA --run RUN
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import jcxr

CALLS = ("read", "load", "predict", "predict_many", "train", "evaluate")


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """Parses the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("call", choices=CALLS)
    parser.add_argument("folder", type=Path, help="of films, or a data set to train or evaluate on")
    parser.add_argument("--config", help="to train")
    parser.add_argument("--run", type=Path, help="the folder to train into, or to evaluate")
    return parser.parse_args(argv)


def use_jax() -> None:
    """Starts JAX's backends, as a notebook may have, after which jcxr cannot split the CPU."""
    import jax.numpy as jnp  # The other calls import JAX only if jcxr does.

    jnp.zeros(1).block_until_ready()


def main(argv: Sequence[str] | None = None) -> None:
    """Makes the call, and prints how many films it dealt with."""
    args = parse(argv)
    films = sorted(args.folder.iterdir())
    count = 0
    if args.call == "read":
        count = sum(1 for _ in map(jcxr.read, films))
    elif args.call == "load":
        jcxr.load("default")
    elif args.call == "predict":
        count = sum(1 for _ in map(jcxr.load("default").predict, films))
    elif args.call == "predict_many":
        count = sum(1 for _ in jcxr.load("default").predict_many(films))
    elif args.call == "train":
        use_jax()
        count = jcxr.train(args.config, data=args.folder, workdir=args.run).summary["cases"]
    else:
        count = jcxr.evaluate(args.run, data=args.folder, split="all").summary["cases"]
    print(f"{count} films")


if __name__ == "__main__":
    main()
