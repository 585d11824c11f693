"""Trains a model: `python -m jcxr.main --config configs/xraynet.py`. The same as `jcxr train`."""

import sys

from jcxr.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
