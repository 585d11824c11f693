"""Turns columns of `cases.csv` into the classes and targets of a network's film-level heads."""

import collections
import dataclasses
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from jcxr.data.case import Case
from jcxr.data.cases_table import MISSING_VALUES
from jcxr.errors import InputError, suggest
from jcxr.io.views import UNCLEAR

MAX_CLASSES = 64

_VIEW = "view"
_YES, _NO = "yes", "no"
_SEPARATOR = re.compile(r"[|;]|(?<!\d),|,(?!\d)")  # A comma between digits is a decimal point.
_PYTHON_LIST = re.compile(r"\[(.*)\]")  # As pandas writes a column of lists.
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0+")
# How tables write yes and no. CheXpert's -1 means uncertain, and so is missing.
_BOOLEANS = {
    **dict.fromkeys(("yes", "y", "true", "1", "positive", "present"), _YES),
    **dict.fromkeys(("no", "n", "false", "0", "negative", "absent"), _NO),
}
_UNCERTAIN = ("-1", "none")
# "None" is a grade in a column such as severity.
_MISSING = {*MISSING_VALUES, "?", "unknown"} - {"none"}


@dataclasses.dataclass(frozen=True)
class Head:
    """Describes one column of `cases.csv` that a network predicts for a whole film.

    Attributes:
        column: its name, in lower case.
        classes: the values that it may have.
        multilabel: whether a film may have any number of them, or else has exactly one.
    """

    column: str
    classes: tuple[str, ...]
    multilabel: bool = False

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Head":
        """Builds a head from what `dataclasses.asdict` made of one."""
        return cls(str(stored["column"]), tuple(map(str, stored["classes"])), stored["multilabel"])

    def target(self, case: Case) -> np.ndarray:
        """Returns float32 (classes,), 1 for each class that `case` has, or all NaN if missing.

        A value that is no class gives 0 for all.
        """
        values = _values(case, self.column)
        if self.classes == (_NO, _YES):
            values = _as_yes_or_no(_cell(case, self.column))
        if not values:
            return np.full(len(self.classes), np.nan, np.float32)
        found = {value.casefold() for value in values}
        return np.array([name.casefold() in found for name in self.classes], np.float32)

    def decide(self, probabilities: Any) -> Any:
        """Returns which classes are predicted: the likeliest, or each above 0.5 if `multilabel`."""
        if self.multilabel:
            return probabilities > 0.5
        return probabilities.argmax(-1)[..., None] == np.arange(len(self.classes))

    def accuracy(self, probabilities: Any, targets: Any) -> Any:
        """Returns whether each film's class is right or, if `multilabel`, the share that are.

        Both arguments are NumPy or JAX arrays (N, classes).
        """
        is_right = self.decide(probabilities) == (targets > 0)
        return is_right.mean(-1) if self.multilabel else is_right.all(-1) * 1.0

    def name(self, has_class: np.ndarray) -> str:
        """Writes the classes for which `has_class` (classes,) is true as a cell of a table."""
        return "|".join(name for name, has in zip(self.classes, has_class, strict=True) if has)


def choose_heads(columns: Sequence[str], cases: Sequence[Case]) -> tuple[Head, ...]:
    """Makes a head for each of `columns`, from its values on the cases that may be trained on.

    Raises:
        InputError: if a column is missing, or has fewer than two classes or too many.
    """
    known = dict.fromkeys(column for case in cases for column in case.columns)
    if any(case.view for case in cases):
        known[_VIEW] = None
    training = [case for case in cases if case.split in (None, "train")]
    heads = []
    for column in dict.fromkeys(column.lower() for column in columns):
        if column not in known:
            raise InputError(f"cases.csv has no column {column}. {suggest(column, known)}")
        head = _head_of(column, training)
        if not 2 <= len(head.classes) <= MAX_CLASSES:
            raise InputError(
                f"A head learns from 2 to {MAX_CLASSES} classes, and the column {column} of "
                f"cases.csv has {len(head.classes)} on training films. Change it, or leave it out "
                "of heads."
            )
        heads.append(head)
    return tuple(heads)


def shared_heads(members: Sequence[Sequence[Head]]) -> tuple[Head, ...]:
    """Returns the heads that every one of an ensemble's `members` has, with the same classes."""
    return tuple(head for head in members[0] if all(head in own for own in members))


def targets_of(case: Case, heads: Sequence[Head]) -> dict[str, np.ndarray]:
    """Returns each head's `target` for `case`, by column."""
    return {head.column: head.target(case) for head in heads}


def has_labels(case: Case, heads: Sequence[Head]) -> bool:
    """Says whether `case` has a value for any of `heads`."""
    return not all(np.isnan(head.target(case)).all() for head in heads)


def _head_of(column: str, cases: Sequence[Case]) -> Head:
    cells = {_cell(case, column).casefold() for case in cases}
    if cells - _MISSING <= {*_BOOLEANS, *_UNCERTAIN}:
        answers = {answer for cell in cells for answer in _as_yes_or_no(cell)}
        if len(answers) == 2:
            return Head(column, (_NO, _YES))

    values = [_values(case, column) for case in cases]
    counts = collections.Counter(value for own in values for value in own)
    spellings: dict[str, str] = {}
    for value in sorted(counts, key=lambda value: (-counts[value], value)):
        spellings.setdefault(value.casefold(), value)
    classes = tuple(spellings[key] for key in sorted(spellings))
    return Head(column, classes, multilabel=any(len(own) > 1 for own in values))


def _cell(case: Case, column: str) -> str:
    """Returns a cell's text, with a view in its standard spelling and `1.0` as `1`."""
    if column == _VIEW:
        return "" if case.view == UNCLEAR else case.view
    cell = " ".join(case.columns.get(column, "").replace("\0", " ").split())
    number = _WHOLE_NUMBER.fullmatch(cell)
    return number[1] if number else cell


def _values(case: Case, column: str) -> list[str]:
    cell = _cell(case, column)
    listed = _PYTHON_LIST.fullmatch(cell)
    parts = [part.strip() for part in _SEPARATOR.split(listed[1] if listed else cell)]
    if listed:
        parts = [part.strip("'\" ") for part in parts]
    return [part for part in parts if part.casefold() not in _MISSING]


def _as_yes_or_no(cell: str) -> list[str]:
    answer = _BOOLEANS.get(cell.casefold())
    return [answer] if answer else []
