"""Score a bone suppression model on films and their twins without bones."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jcxr.data.case import Case, subsample
from jcxr.data.examples import read_target
from jcxr.errors import InputError
from jcxr.evaluation import statistics
from jcxr.evaluation.image_quality import LEAST_SIDE, psnr_ssim
from jcxr.evaluation.scoring import group_of, grouped
from jcxr.imaging.contrast import match
from jcxr.io.files import format_json
from jcxr.io.output_folder import OutputFolder
from jcxr.io.reader import read
from jcxr.io.tables import format_table
from jcxr.methods.bone_suppression import BoneSuppressor
from jcxr.reporting import overlays, report, text
from jcxr.runtime import cluster
from jcxr.runtime.parallel import share_films
from jcxr.workflows.evaluate.scoring import ScoringOptions
from jcxr.workflows.outcome import Outcome

_METRICS = ("psnr", "psnr_untouched", "ssim", "ssim_untouched")
_PICTURES = 6


def evaluate_pairs(
    suppressor: BoneSuppressor,
    cases: Sequence[Case],
    out: OutputFolder,
    options: ScoringOptions,
    notes: Sequence[str],
    training: report.TrainingRecord | None = None,
) -> Outcome:
    """`cases` are from `as_pairs`. Each figure stands beside that of the film left untouched."""
    if not (cases := [case for case in cases if case.masks]):
        raise InputError(f"No film of the split {options.split!r} has a picture in targets/.")
    shown = {case.id for case in subsample(_PICTURES, cases)}

    def attempt(case: Case) -> dict[str, Any] | str:
        try:
            film = read(str(case.image))
            target = match(read_target(case, film), film.pixels)
        except InputError as error:
            return f"Not scored: {error}"
        if min(target.shape) < LEAST_SIDE:
            return f"Not scored: {case.image} has a side under {LEAST_SIDE} pixels. Remove it."
        ours = np.asarray(suppressor.predict(film).suppressed)
        untouched = {f"{k}_untouched": v for k, v in psnr_ssim(film.pixels, target).items()}
        picture = overlays.side_by_side([film.pixels, ours, target]) if case.id in shown else None
        return {
            "id": case.id,
            "case": case,
            "picture": picture,
            **psnr_ssim(ours, target),
            **untouched,
        }

    results = share_films(attempt, cases, "Scoring")
    rows = [result for result in results if isinstance(result, dict)]
    summary: dict[str, Any] = {
        "split": options.split,
        "synthetic": any(case.synthetic for case in cases),
        **_summarise(rows),
        "by": {},
        "notes": list(notes),
        "failures": [result for result in results if isinstance(result, str)],
    }
    for column in options.columns(cases):
        groups = grouped(rows, [group_of(row["case"], column) for row in rows])
        summary["by"][column] = {value: _summarise(some) for value, some in groups.items()}
    if cluster.is_first():
        out.write(
            {
                "scores.csv": format_table(["id", *_METRICS], rows),
                "summary.json": format_json(summary),
                "report.html": report.pairs_page(summary, rows, training),
            }
        )
    lines = [text.heading(summary), text.columns(text.pairs_grid(summary)), *notes]
    return Outcome("\n".join([*lines, f"Report: {out.path / 'report.html'}"]), summary["failures"])


def _summarise(rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    values = {metric: [row[metric] for row in rows] for metric in _METRICS}
    return {"cases": len(rows), **statistics.describe(values, [r["case"].person for r in rows])}
