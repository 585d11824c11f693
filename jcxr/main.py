"""Trains a model: `python -m jcxr.main --config configs/xraynet.py`. The same as `jcxr train`."""

from jcxr.cli import start

if __name__ == "__main__":
    start("train")
