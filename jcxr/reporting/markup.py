"""Writes a grid, which is rows of cells with a header first, as Markdown or LaTeX."""

import re
from collections.abc import Sequence

Grid = Sequence[Sequence[str]]

_LATEX_NAMES = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum"}
_LATEX_NAMES |= {"<": "less", ">": "greater", "|": "bar"}


def markdown_table(grid: Grid) -> str:
    """Returns a table in GitHub's Markdown, in which every cell is plain text."""
    escaped = [
        [re.sub(r"[\\`*_<>|~&$]|\](?=\()", r"\\\g<0>", _one_line(c)) for c in row] for row in grid
    ]
    lines = [escaped[0], ["---"] * len(escaped[0]), *escaped[1:]]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def latex_table(grid: Grid) -> str:
    """Returns a `tabular` for the package booktabs, in which every cell is plain text."""

    def escape(match: re.Match[str]) -> str:
        sign = match[0]
        if sign in _LATEX_NAMES:
            return f"\\text{_LATEX_NAMES[sign]}{{}}"
        # After `\\`, those two start an option.
        return f"{{{sign}}}" if sign in "[*" else f"\\{sign}"

    header, *body = (
        " & ".join(re.sub(r"[\\~^<>|&%$#_{}]|^[\[*]", escape, _one_line(c)) for c in row) + r" \\"
        for row in grid
    )
    begin = f"\\begin{{tabular}}{{{'l' * len(grid[0])}}}"
    lines = [begin, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines) + "\n"


def _one_line(cell: str) -> str:
    return " ".join(cell.split())
