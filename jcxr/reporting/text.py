"""Results for the terminal."""

from collections.abc import Mapping, Sequence
from typing import Any


def number(value: float | None, digits: int = 4) -> str:
    return "n/a" if value is None or value != value else f"{value:.{digits}f}"


def interval(summary: Mapping[str, Any], digits: int = 4) -> str:
    """A mean or other value, with its 95% interval where it has one."""
    text = number(summary.get("mean", summary.get("value")), digits)
    if summary["ci_low"] is None:
        return text
    return f"{text} [{number(summary['ci_low'], digits)}, {number(summary['ci_high'], digits)}]"


def columns(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def summary_table(summary: Mapping[str, Any]) -> str:
    kind = "synthetic films" if summary["synthetic"] else "films"
    rows = [
        ["structure", "n", "Dice [95% interval]", "Jaccard", f"HD95 ({summary['distance_unit']})"]
    ]
    for name, m in summary["structures"].items():
        means = number(m["jaccard"]["mean"]), number(m["hd95"]["mean"], 2)
        rows.append([name, str(m["dice"]["n"]), interval(m["dice"]), *means])
    lines = [f"{summary['cases']} {kind}, split: {summary['split']}", columns(rows)]
    if ctr := summary["ctr"]:
        lines.append(
            f"CTR on {ctr['n']} films: mean absolute error {interval(ctr['absolute_error'])}, "
            f"ICC {number(ctr['icc']['value'], 3)}, {ctr['missed']} missed"
        )
    return "\n".join([*lines, *summary["notes"]])
