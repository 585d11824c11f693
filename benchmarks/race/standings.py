"""Shows who reached MONAI's Dice first, as a table and a plot."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

import jcxr
from benchmarks.race.course import DISTURBANCES

TARGET = ("monai", 1600)
OURS = ("quick", jcxr.get_config("compact:quick").train.steps)
STYLES = {
    "quick": ("jcxr compact:quick", "#d55e00", "o"),
    "random": ("the same, from random weights", "#e69f00", "o"),
    "compact": ("jcxr compact", "#d55e00", "*"),
    "monai": ("MONAI U-Net", "#0072b2", "s"),
    "smp": ("smp U-Net, ImageNet ResNet-18", "#009e73", "^"),
    "nnunet": ("nnU-Net 2D", "#cc79a7", "D"),
}

# One run's `name`, `steps`, `seconds` and `dice`.
Result = dict[str, Any]


class Entry(NamedTuple):
    """Holds one contender's `runs` of one length, with their means over the seeds."""

    name: str
    steps: int
    seconds: float
    dice: dict[str, float]
    runs: list[Result]


def entries(results: Sequence[Result]) -> dict[tuple[str, int], Entry]:
    """Groups the results by contender and steps, in order of name and then of time."""
    found = {}
    for key in dict.fromkeys((run["name"], run["steps"]) for run in results):
        runs = [run for run in results if (run["name"], run["steps"]) == key]
        dice = {k: float(np.mean([run["dice"][k] for run in runs])) for k in runs[0]["dice"]}
        seconds = float(np.mean([run["seconds"] for run in runs]))
        found[key] = Entry(*key, seconds, dice, runs)
    return dict(sorted(found.items(), key=lambda item: (item[0][0], item[1].seconds)))


def columns(results: Sequence[Result]) -> list[str]:
    """Returns the keys of the Dice of the undisturbed films."""
    return [key for key in results[0]["dice"] if ":" not in key]


def arrival(ladder: Sequence[Entry], target: Mapping[str, float]) -> float | None:
    """Returns the seconds to reach all of `target`, interpolated in log time, or None.

    Args:
        ladder: one contender's entries, from the quickest.
    """
    margins = [min(entry.dice[key] - dice for key, dice in target.items()) for entry in ladder]
    if margins[0] >= 0:
        return ladder[0].seconds
    for (a, short), (b, over) in itertools.pairwise(zip(ladder, margins, strict=True)):
        if over >= 0:
            return a.seconds * (b.seconds / a.seconds) ** (short / (short - over))
    return None


def table(results: Sequence[Result]) -> str:
    """Returns a line for each entry, and then how soon each contender reached the target."""
    found, keys = entries(results), columns(results)
    lines = [" | ".join(["entry", "seeds", "seconds", *keys, *DISTURBANCES])]
    for entry in found.values():
        times = [run["seconds"] for run in entry.runs]
        cells = [f"{entry.name}:{entry.steps}", str(len(times))]
        cells += [f"{entry.seconds:.1f} ({min(times):.1f} to {max(times):.1f})"]
        cells += [
            f"{entry.dice[k]:.4f} ±{np.std([r['dice'][k] for r in entry.runs]):.4f}" for k in keys
        ]
        for kind in DISTURBANCES:
            change = [entry.dice.get(f"{kind}: {key}", np.nan) - entry.dice[key] for key in keys]
            cells.append(f"{np.mean(change):+.4f}")
        lines.append(" | ".join(cells))
    if TARGET in found and (ours := found.get(OURS)):
        target = {key: found[TARGET].dice[key] for key in keys}
        verdict = "reaches" if arrival([ours], target) else "MISSES"
        lines.append(f"compact:quick {verdict} MONAI's Dice in {ours.seconds:.1f} s.")
        for name, group in itertools.groupby(found.values(), lambda entry: entry.name):
            ladder = list(group)
            seconds = arrival(ladder, target)
            verdict, seconds = (
                ("reaches it in", seconds) if seconds else ("is still short at", ladder[-1].seconds)
            )
            lines.append(
                f"{STYLES[name][0]} {verdict} {seconds:.1f} s ({seconds / ours.seconds:.1f} x)."
            )
    return "\n".join(lines)


def plot(results: Sequence[Result], path: Path) -> None:
    """Saves a plot of Dice against time, with a panel for each data set and structure."""
    found, keys = entries(results), columns(results)
    figure = Figure(figsize=(4.6 * len(keys), 3.9), layout="constrained")
    for axes, key in zip(figure.subplots(1, len(keys), squeeze=False)[0], keys, strict=True):
        best = max(run["dice"][key] for run in results)
        floor = max(min(run["dice"][key] for run in results), best - 0.03) - 0.002
        for name, group in itertools.groupby(found.values(), lambda entry: entry.name):
            ladder, (label, colour, marker) = list(group), STYLES[name]
            points = np.array([(entry.seconds, max(entry.dice[key], floor)) for entry in ladder])
            axes.plot(
                *points.T, color=colour, marker=marker, markersize=7, label=label, clip_on=False
            )
            seeds = [(run["seconds"], run["dice"][key]) for entry in ladder for run in entry.runs]
            axes.scatter(*np.transpose(seeds), s=9, c=colour, alpha=0.4, linewidths=0)
            for entry in (entry for entry in ladder if entry.dice[key] < floor):
                axes.annotate(
                    f"↓ {entry.dice[key]:.3f}",
                    (entry.seconds, floor),
                    (0, 8),
                    textcoords="offset points",
                    ha="right",
                )
        if TARGET in found:
            axes.axhline(found[TARGET].dice[key], color="grey", linewidth=0.8, linestyle="--")
        axes.set(title=key.capitalize(), xscale="log", ylim=(floor, best + 0.002))
        axes.set(xlabel="Seconds, whole process", ylabel="Test Dice")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set_xticks([10, 30, 100, 300])
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(
        *axes.get_legend_handles_labels(),
        loc="outside lower center",
        ncols=5,
        frameon=False,
        fontsize=9,
    )
    figure.savefig(path, dpi=110)
