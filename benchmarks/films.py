"""Reads real films for the benchmarks of the bundled models, and compares masks."""

from pathlib import Path

import numpy as np

from jcxr.data.case import Case, load_case
from jcxr.data.folder import load_datasets
from jcxr.io.film import Film

SETS = ("wingspan", "montgomery", "shenzhen")

LabelledFilm = tuple[Film, dict[str, np.ndarray]]


def load_film(case: Case) -> LabelledFilm:
    """Decodes the film and the masks of a case that has a film."""
    film, masks = load_case(case)
    assert film, f"{case.id} has no film."
    return film, masks


def read_split(folder: Path, split: str) -> list[LabelledFilm]:
    """Reads each film of one split of a data set, or of "all", with its masks."""
    return [load_film(case) for case in load_datasets([folder]) if split in (case.split, "all")]


def dice(a: np.ndarray, b: np.ndarray) -> float:
    """Returns the Dice of two boolean masks, which is 1 if both are empty."""
    return (2 * (a & b).sum() + 1e-9) / (a.sum() + b.sum() + 1e-9)
