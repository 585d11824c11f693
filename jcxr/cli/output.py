"""Turns the data that jobs return into text for the terminal."""

import collections
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from jcxr.errors import bullets
from jcxr.reporting import text

if TYPE_CHECKING:  # Each command imports only the job that it runs.
    from jcxr.workflows.datasets.check import CheckResult
    from jcxr.workflows.datasets.importing import ImportResult
    from jcxr.workflows.evaluate.scoring import Scores
    from jcxr.workflows.predict.film_outputs import ResultsSchema
    from jcxr.workflows.predict.publishing import BatchResult
    from jcxr.workflows.predict.shards import ShardResult
    from jcxr.workflows.review.job import ReviewResult

_MAX_IMPORT_NOTES = 30


class Output(NamedTuple):
    """Holds a command's `lines` for standard output, and a message for each input that failed."""

    lines: Sequence[str]
    failures: Sequence[str] = ()


def aligned(grid: Sequence[Sequence[str]]) -> list[str]:
    """Lays rows of cells out as lines, with their columns aligned."""
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in grid]


def report_line(folder: Path) -> str:
    """Says where the report of a job is."""
    return f"Report: {folder / 'report.html'}"


def of_scores(scores: "Scores", folder: Path) -> Output:
    """Shows the main figures of scores that were written to `folder`."""
    return Output([*score_lines(scores), report_line(folder)], scores.failures)


def score_lines(scores: "Scores") -> list[str]:
    """Lays out the main figures of masks, of bone suppression or of several checkpoints."""
    summary = scores.summary
    if "checkpoints" in summary:
        figures = aligned(text.checkpoint_grid(summary["table"]))
    elif "psnr" in summary:
        figures = aligned(text.pairs_grid(summary))
    else:
        figures = _mask_lines(summary)
    films = "synthetic films" if summary["synthetic"] else "films"
    return [f"{summary['cases']} {films}, split: {summary['split']}", *figures, *summary["notes"]]


def of_batch(result: "BatchResult") -> Output:
    """Shows how a batch of predictions went."""
    return _of_rows(result.schema, result.rows, f" Report: {result.report}")


def of_shard(result: "ShardResult") -> Output:
    """Shows how one shard went, and the whole batch if this shard was the last."""
    if result.merged:
        own = _of_rows(result.schema, result.rows)
        return Output([*own.lines, "All shards:", *of_batch(result.merged).lines], own.failures)
    ending = (
        f" {result.shards_done} of {result.shards} shards are done. "
        "The last writes the table and report."
    )
    return _of_rows(result.schema, result.rows, ending)


def of_review(result: "ReviewResult") -> Output:
    """Shows how far a review has come, and what is left to bring up to date."""
    counts = ", ".join(f"{count} {decision}" for decision, count in result.counts.items())
    return Output([f"{counts}.", *result.notes])


def of_check(result: "CheckResult") -> Output:
    """Shows the size of each split, and the faults."""
    grid = [["", *result.counts["films"]]]
    grid += [[label, *map(str, counts.values())] for label, counts in result.counts.items()]
    verdict = f"Faults: {len(result.faults)}." if result.faults else "No faults."
    return Output([*aligned(grid), *result.notes, verdict], result.faults)


def of_import(result: "ImportResult", folder: Path) -> Output:
    """Shows what was imported into `folder`, and what was left out."""
    masks = ", ".join(f"{count} {name}" for name, count in result.mask_counts.items())
    lines = [f"Wrote {result.films} films to {folder}, with masks: {masks}."]
    if result.failures:
        lines[0] += f" {len(result.failures)} could not be imported."
    if result.kinds_note:
        lines.append(result.kinds_note)
    if result.notes:
        lines.append(f"Notes:{bullets(result.notes, _MAX_IMPORT_NOTES)}")
    return Output(lines, result.failures)


def _mask_lines(summary: Mapping[str, Any]) -> list[str]:
    organs = []
    for name, metrics in summary["structures"].items():
        if name not in summary["lesions"]:
            count, dice = str(metrics["dice"]["n"]), text.interval(metrics["dice"])
            jaccard = text.number(metrics["jaccard"]["mean"])
            organs.append([name, count, dice, jaccard, text.number(metrics["hd95"]["mean"], 2)])
    header = ["structure", "n", "Dice [95% interval]", "Jaccard"]
    lines = aligned([[*header, f"HD95 ({summary['distance_unit']})"], *organs]) if organs else []
    if summary["lesions"]:
        lines += aligned(text.lesion_grid(summary))
    if summary["lesion_classes"]:
        lines += aligned(text.class_grid(summary))
    if summary["labels"]:
        lines += aligned(text.label_grid(summary))
    if ctr := summary["ctr"]:
        lines.append(
            f"CTR on {ctr['n']} films: mean absolute error {text.interval(ctr['absolute_error'])}, "
            f"ICC {text.number(ctr['icc']['value'], 3)}, {ctr['missed']} missed"
        )
        lines += text.reported_ctr(ctr)
    return lines


def _of_rows(
    schema: "ResultsSchema", rows: Sequence[Mapping[str, Any]], ending: str = ""
) -> Output:
    """Shows one film's findings, or else counts of many. `ending` goes after the last line."""
    lines = [schema.caveat]
    if len(rows) == 1 and rows[0]["status"] != "failed":
        message = rows[0]["message"].removesuffix(schema.caveat)
        findings = text.findings(rows[0], schema.structures, schema.labels)
        lines.append(f"{findings} {message}".strip())
    enlarged = collections.Counter(row.get("enlarged") for row in rows)
    comparable = enlarged["yes"] + enlarged["no"]
    if comparable and len(rows) > 1:
        lines.append(
            f"The CTR is above 0.50 on {enlarged['yes']} of {comparable} comparable films."
        )
    statuses = collections.Counter(row["status"] for row in rows)
    counted = ("ok", "flagged", "failed", *(["skipped"] if statuses["skipped"] else []))
    tally = ", ".join(f"{statuses[status]} {status}" for status in counted)
    failures = [row["message"] for row in rows if row["status"] == "failed"]
    return Output([*filter(None, lines), f"{tally}.{ending}"], failures)
