"""Formats figures and tables, for the reports and the terminal alike.

A grid is a table of text: a list of rows of cells, of which the first is the header.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

CALLS = {True: "yes", False: "no", None: "not comparable"}  # Of a finding, or an enlarged heart.
LESION_TITLES = {
    "pooled_dice": "Pooled Dice, films with it",
    "mean_dice": "Mean Dice, films with it",
    "pooled_iou": "Pooled IoU, films with it",
    "mean_iou": "Mean IoU, films with it",
    "pooled_precision": "Pooled precision, films with it",
    "pooled_recall": "Pooled recall, films with it",
    "film_sensitivity": "Films with it that are marked",
    "false_alarms": "Films without it that are marked",
    "auc": "Film-level AUC",
    "lesion_sensitivity": "Lesions found",
    "false_marks_per_film": "False marks for each film",
}
_CLASS_TITLES = {
    "miou": "MIoU",
    "precision": "Mean precision",
    "recall": "Mean recall",
    "f1": "Mean F1",
    "type_accuracy": "Types named rightly, all films",
    "type_accuracy_with_lesions": "Types named rightly, films with any",
}
_CHECKPOINT_TITLES = {
    "dice": "Dice",
    "jaccard": "Jaccard",
    "pooled_dice": "pooled Dice",
    "auc": "AUC",
    "ctr_error": "CTR error",
    "psnr": "PSNR (dB)",
    "ssim": "SSIM",
}
_LOCATIONS = {
    "right_lung": "of the right lung",
    "left_lung": "of the left lung",
    "outside_lungs": "of the lungs' area outside them",
}


def number(value: float | None, digits: int = 4) -> str:
    """Formats a number, or "n/a" for one that is missing or NaN."""
    return "n/a" if value is None or math.isnan(value) else f"{value:.{digits}f}"


def interval(summary: Mapping[str, Any], digits: int = 4) -> str:
    """Formats a mean or other value, with its 95% interval where it has one."""
    text = number(summary.get("mean", summary.get("value")), digits)
    if summary["ci_low"] is None:
        return text
    return f"{text} [{number(summary['ci_low'], digits)}, {number(summary['ci_high'], digits)}]"


def reported_ctr(ctr: Mapping[str, Any]) -> list[str]:
    """Describes the CTRs that no flag withholds, unless that adds nothing to the summary `ctr`."""
    reported = ctr.get("reported")
    if not reported or (reported["n"] == ctr["n"] and not reported["coverage"]):
        return []
    line = (
        f"The {reported['n']} that are not withheld: error {interval(reported['absolute_error'])}"
    )
    line += f", at most {reported['largest_error']:.3f}"
    if reported["coverage"]:
        line += f"; {reported['coverage']['mean']:.0%} of references lie within the interval"
    return [line]


def predicted_column(column: str) -> str:
    """Returns the column of `results.csv` that holds what a head predicts for `column`."""
    return f"predicted_{column}"


def ctr_with_interval(row: Mapping[str, Any]) -> str:
    """Formats the CTR of a row of `results.csv`, with its interval if it has one."""
    limits = f" ({row['ctr_low']:.2f} to {row['ctr_high']:.2f})" if "ctr_low" in row else ""
    return f"{row['ctr']:.3f}{limits}"


def findings(row: Mapping[str, Any], structures: Sequence[str], labels: Sequence[str] = ()) -> str:
    """Puts a row of `results.csv` into a sentence or two."""
    sentences = [f"CTR {ctr_with_interval(row)}."] if "ctr" in row else []
    for name in structures:
        if row.get(f"{name}_found") == "no":
            sentences.append(f"No {name} was found.")
        elif f"{name}_found" in row:
            fractions = {words: row.get(f"{name}_{key}") for key, words in _LOCATIONS.items()}
            where = ", ".join(f"{x:.1%} {words}" for words, x in fractions.items() if x)
            sentences.append(f"Found {name}: {where}." if where else f"Found {name}.")
    for column in labels:
        if (value := row.get(predicted_column(column))) is not None:
            sentences.append(f"Predicted {column}: {value or 'no class is above 0.5'}.")
    return " ".join(sentences)


def label_grid(summary: Mapping[str, Any]) -> list[list[str]]:
    """Lays out a summary's figures of film-level heads, each above those of its classes."""
    grid = [["label", "class", "films", "accuracy", "AUC", "sensitivity"]]
    for column, head in summary["labels"].items():
        overall = interval(head["accuracy"], 3), interval(head["auc"], 3)
        grid.append([column, "", str(head["n"]), *overall, ""])
        for name, own in head["classes"].items():
            figures = interval(own["auc"], 3), interval(own["sensitivity"], 3)
            grid.append(["", name, str(own["n"]), "", *figures])
    return grid


def lesion_grid(summary: Mapping[str, Any]) -> list[list[str]]:
    """Lays out a summary's figures of lesions, with a column for each kind."""
    kinds = summary["lesions"].values()
    return [
        ["", *summary["lesions"]],
        [
            "Films with it, and without",
            *(f"{k['films_with']}, {k['films_without']}" for k in kinds),
        ],
        *([title, *(interval(k[key], 3) for k in kinds)] for key, title in LESION_TITLES.items()),
    ]


def class_grid(summary: Mapping[str, Any]) -> list[list[str]]:
    """Lays out a summary's means over the classes of lesion."""
    classes = summary["lesion_classes"]
    rows = [[title, interval(classes[key], 3)] for key, title in _CLASS_TITLES.items()]
    return [[f"Classes: {', '.join(classes['classes'])}, background", ""], *rows]


def comparison_grid(rows: Sequence[Mapping[str, Any]]) -> list[list[str]]:
    """Lays out the rows of `comparison.csv`, without the columns that none fills."""
    titles = {"dice": "Dice", "pooled_dice": "pooled Dice", "mean_dice": "mean Dice"}
    titles |= {"false_alarms": "false alarms", "auc": "AUC"}
    titles = {key: title for key, title in titles.items() if any(key in row for row in rows)}

    def line(row: Mapping[str, Any]) -> list[str]:
        figures = (number(row[key], 4) if key in row else "" for key in titles)
        return [
            f"{row['kind']} {row['name']}",
            row["structure"],
            *figures,
            _with_interval(row, "gain"),
        ]

    return [["", "structure", *titles.values(), "Dice less the best member's"], *map(line, rows)]


def pairs_grid(summary: Mapping[str, Any]) -> list[list[str]]:
    """Lays out the summary of bone suppression, for all films and for each group."""
    groups = {"all": summary} | {
        f"{column} {value}": group
        for column, by in summary["by"].items()
        for value, group in by.items()
    }
    digits = {"psnr": 2, "psnr_untouched": 2, "ssim": 4, "ssim_untouched": 4}
    rows = [
        [name, str(group["cases"]), *(interval(group[key], n) for key, n in digits.items())]
        for name, group in groups.items()
    ]
    return [["films", "n", "PSNR (dB)", "untouched", "SSIM", "untouched"], *rows]


def checkpoint_grid(rows: Sequence[Mapping[str, Any]]) -> list[list[str]]:
    """Lays out the rows of `checkpoints.csv`, with each figure beside its interval."""
    figures = [key for key in _CHECKPOINT_TITLES if any(key in row for row in rows)]
    grid = [["checkpoint", "structure", "n", *(_CHECKPOINT_TITLES[key] for key in figures)]]
    for row in rows:
        cells = [_with_interval(row, key) if key in row else "" for key in figures]
        grid.append([str(row["checkpoint"]), row.get("structure", ""), str(row["n"]), *cells])
    return grid


def _with_interval(row: Mapping[str, Any], key: str) -> str:
    """Formats a row's `key`, whose interval is in the columns that end in `_low` and `_high`."""
    return interval({"value": row[key], "ci_low": row[f"{key}_low"], "ci_high": row[f"{key}_high"]})
