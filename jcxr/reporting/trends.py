"""Lays out small plots of patients' CTRs over time, which the report draws as SVG."""

import collections
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from jcxr.io.views import comparable_view

Row = Mapping[str, Any]

_PATIENTS = 12
# The plotting area within the picture: its left and right, and its bottom and top.
_ACROSS, _UP = (40, 258), (130, 10)


class TrendPoint(NamedTuple):
    """Holds one study's place in a plot, and the words that describe it."""

    x: float
    y: float
    title: str


class Trend(NamedTuple):
    """Holds one patient's plot.

    Attributes:
        change, film: their largest change between two comparable studies, and the later film's id.
        days: from their first study to their last.
        lines: the points of each view.
        levels: the height and the label of each line of the grid.
    """

    patient: int
    change: float
    film: str
    days: int
    lines: dict[str, list[TrendPoint]]
    levels: list[tuple[float, str]]


def largest_changes(studies: Sequence[Row]) -> list[Trend]:
    """Plots the patients whose CTR changed most, on one scale, from the rows of `studies.csv`."""
    by_patient = collections.defaultdict(list)
    for row in studies:
        if "days" in row and "ctr" in row and comparable_view(row["view"]):
            by_patient[row["patient"]].append(row)

    def size(row: Row) -> float:
        return abs(row["change"]) if "change" in row else -1

    largest = sorted((max(rows, key=size) for rows in by_patient.values()), key=size, reverse=True)
    largest = [row for row in largest[:_PATIENTS] if "change" in row]
    ratios = [0.5, *(row["ctr"] for each in largest for row in by_patient[each["patient"]])]
    tenths = range(math.ceil(10 * min(ratios)) - 1, math.floor(10 * max(ratios)) + 2)

    def height(ctr: float) -> float:
        return _place((10 * ctr - tenths[0]) / (len(tenths) - 1), _UP)

    trends = []
    for top in largest:
        rows, lines = by_patient[top["patient"]], collections.defaultdict(list)
        for row in rows:
            x = _place(row["days"] / (rows[-1]["days"] or 1), _ACROSS)
            title = f"{row['id']}: {row['ctr']:.3f} on day {row['days']}"
            lines[comparable_view(row["view"])].append(TrendPoint(x, height(row["ctr"]), title))
        levels = [(height(tenth / 10), f"{tenth / 10:.2f}") for tenth in tenths]
        trends.append(
            Trend(top["patient"], top["change"], top["id"], rows[-1]["days"], lines, levels)
        )
    return trends


def _place(fraction: float, limits: tuple[int, int]) -> float:
    return round(limits[0] + fraction * (limits[1] - limits[0]), 1)
