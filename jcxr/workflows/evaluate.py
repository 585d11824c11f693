"""Score a model on labelled films."""

from collections.abc import Callable, Sequence
from pathlib import Path

from jcxr import cluster
from jcxr.data.case import Case
from jcxr.data.folder import sound_datasets
from jcxr.data.records import as_pairs
from jcxr.errors import InputError
from jcxr.evaluation.ctr import can_measure
from jcxr.imaging.structures import Masks, in_order, is_lesion
from jcxr.inference.bones import BoneSuppressor
from jcxr.inference.chain import Scene
from jcxr.inference.loading import load
from jcxr.inference.segmenter import Segmenter
from jcxr.io.film import Film
from jcxr.workflows import scoring
from jcxr.workflows.outcome import Outcome
from jcxr.workflows.pairs import evaluate_pairs
from jcxr.workflows.scoring import Options, Results
from jcxr.workflows.selection import require_same_cases, select, unseen


def evaluate(model: str | Path, data: Sequence[Path], out: Path, options: Options) -> Outcome:
    cluster.on_first(scoring.check_out, out)
    cases = sound_datasets(data)
    require_same_cases(cases)
    scoring.check_columns(cases, options.by)
    segmenter, notes = load(model), list[str]()
    cases = select(cases, options.split, segmenter.split_seed, notes)
    cases = unseen(model, cases, notes) if options.split == "test" else cases
    if isinstance(segmenter, BoneSuppressor):
        return evaluate_pairs(segmenter, as_pairs(cases), out, options, notes)
    results = run_segmenter(segmenter, cases, options)
    results.notes += notes
    return cluster.on_first(scoring.write_results, out, results, options)


def run_segmenter(
    segmenter: Segmenter,
    cases: Sequence[Case],
    options: Options,
    disturb: scoring.Disturb | None = None,
    also: Callable[[Case, Scene, Masks], None] | None = None,
) -> Results:
    """Scores the cases that have a mask, or a reference CTR, to compare with.

    `also` is given each film once the segmenter has seen it, with its true masks.
    """
    names, flagged = segmenter.mask_names, list[str]()
    usable = [case for case in cases if case.labelled & names or (case.ctr and can_measure(names))]
    if not usable:
        raise InputError(
            f"No film of the split {options.split!r} has a mask of what the model outputs: "
            f"{', '.join(in_order(names))}. Name the mask folders so."
        )

    def predict(case: Case, film: Film | None, truth: Masks) -> tuple[Masks, Masks]:
        assert film, "Data sets are listed from their images."
        scene = Scene(film)
        prediction = segmenter.examine(scene)
        if prediction.flags and any(map(is_lesion, names)):
            flagged.append(case.id)
        if also:
            also(case, scene, truth)
        return prediction.masks, prediction.heat

    results = scoring.score_cases(usable, predict, options.tolerance, disturb)
    if flagged := [name for some in cluster.gather(flagged) for name in some]:
        results.notes.append(
            f"Flagged films are scored too: {len(flagged)}, such as {min(flagged)}."
        )
    if unlabelled := len(cases) - len(usable):
        results.notes.append(f"{unlabelled} more films have no mask of what the model outputs.")
    return results
