"""Results for the terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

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


def findings(row: Mapping[str, Any], structures: Sequence[str]) -> str:
    """A row of `results.csv`, in a sentence or two."""
    said = [f"CTR {row['ctr']:.3f}."] if "ctr" in row else []
    for name in structures:
        places = {"right_lung": "of the right lung", "left_lung": "of the left lung"}
        places["outside_lungs"] = "of the lungs' area outside them"
        shares = [(row.get(f"{name}_{key}"), words) for key, words in places.items()]
        if row.get(f"{name}_found") == "no":
            said.append(f"No {name} was found.")
        elif f"{name}_found" in row:
            where = ", ".join(f"{share:.1%} {words}" for share, words in shares if share)
            said.append(f"Found {name}{': ' if where else ''}{where}.")
    return " ".join(said)


def heading(summary: Mapping[str, Any]) -> str:
    kind = "synthetic films" if summary["synthetic"] else "films"
    return f"{summary['cases']} {kind}, split: {summary['split']}"


def lesion_grid(summary: Mapping[str, Any]) -> list[list[str]]:
    """A column for each kind of lesion."""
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
    classes = summary["lesion_classes"]
    rows = [[title, interval(classes[key], 3)] for key, title in _CLASS_TITLES.items()]
    return [[f"Classes: {', '.join(classes['classes'])}, background", ""], *rows]


def comparison_grid(rows: Sequence[Mapping[str, Any]]) -> list[list[str]]:
    """The rows of `comparison.csv`, without the columns that none fills."""
    titles = {"dice": "Dice", "pooled_dice": "pooled Dice", "mean_dice": "mean Dice"}
    titles |= {"false_alarms": "false alarms", "auc": "AUC"}
    titles = {key: title for key, title in titles.items() if any(key in row for row in rows)}

    def line(row: Mapping[str, Any]) -> list[str]:
        gain = {"value": row["gain"], "ci_low": row["gain_low"], "ci_high": row["gain_high"]}
        figures = (number(row[key], 4) if key in row else "" for key in titles)
        return [f"{row['kind']} {row['name']}", row["structure"], *figures, interval(gain)]

    return [["", "structure", *titles.values(), "Dice less the best member's"], *map(line, rows)]


def pairs_grid(summary: Mapping[str, Any]) -> list[list[str]]:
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


def summary_table(summary: Mapping[str, Any]) -> str:
    rows = [
        ["structure", "n", "Dice [95% interval]", "Jaccard", f"HD95 ({summary['distance_unit']})"]
    ]
    for name, m in summary["structures"].items():
        if name not in summary["lesions"]:
            means = number(m["jaccard"]["mean"]), number(m["hd95"]["mean"], 2)
            rows.append([name, str(m["dice"]["n"]), interval(m["dice"]), *means])
    lines = [heading(summary), *([columns(rows)] if rows[1:] else [])]
    if summary["lesions"]:
        classes = class_grid(summary) if summary["lesion_classes"] else []
        lines += [columns(lesion_grid(summary)), columns(classes)]
    if ctr := summary["ctr"]:
        lines.append(
            f"CTR on {ctr['n']} films: mean absolute error {interval(ctr['absolute_error'])}, "
            f"ICC {number(ctr['icc']['value'], 3)}, {ctr['missed']} missed"
        )
    return "\n".join([*lines, *summary["notes"]])
