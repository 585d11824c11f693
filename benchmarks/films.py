"""Real films, for the benchmarks of the bundled model."""

from jcxr.data.case import load_case
from jcxr.data.folder import load_datasets

SETS = ("wingspan", "montgomery", "shenzhen")


def read_split(folder, split):
    """Each film with its masks."""
    return [load_case(case) for case in load_datasets([folder]) if split in (case.split, "all")]


def dice(a, b):
    return (2 * (a & b).sum() + 1e-9) / (a.sum() + b.sum() + 1e-9)
