"""Score a model on labelled films."""

from collections.abc import Callable, Sequence
from pathlib import Path

from jcxr.data.case import Case
from jcxr.data.examples import as_pairs
from jcxr.data.folder import load_datasets
from jcxr.data.patients import patient_notes
from jcxr.errors import InputError
from jcxr.evaluation.ctr import can_measure
from jcxr.imaging.structures import Masks, names_with_unions, sort_structures
from jcxr.inference.preprocessor import FilmContext
from jcxr.inference.segmenter import Segmenter
from jcxr.io.film import Film
from jcxr.methods.bone_suppression import BoneSuppressor
from jcxr.model_files.loading import load
from jcxr.runtime import cluster
from jcxr.workflows.evaluate import scoring, selection
from jcxr.workflows.evaluate.bone_suppression import evaluate_pairs
from jcxr.workflows.evaluate.scoring import Results, ScoringOptions
from jcxr.workflows.outcome import Outcome


def evaluate(
    model: str | Path, data: Sequence[Path], out: Path, options: ScoringOptions
) -> Outcome:
    """Scores `model` on a split of `data`, and writes the scores and a report to `out`."""
    every = load_datasets(data)
    selection.require_same_cases(every)
    scoring.check_columns(every, options.by)
    segmenter, notes = load(model), list[str]()
    with scoring.claim(out) as folder:
        rule = selection.rule_of(model, segmenter.split_rule)
        cases = selection.select(every, options.split, rule, notes, model)
        if options.split == "test":
            cases = selection.require_unseen([model], cases, every, notes)
        notes += patient_notes(every)
        if isinstance(segmenter, BoneSuppressor):
            return evaluate_pairs(segmenter, as_pairs(cases), folder, options, notes)
        results = run_segmenter(segmenter, cases, options)
        results.notes += notes
        return cluster.on_first(scoring.write_results, folder, results, options)


def run_segmenter(
    segmenter: Segmenter,
    cases: Sequence[Case],
    options: ScoringOptions,
    disturb: scoring.Disturb | None = None,
    also: Callable[[Case, FilmContext, Masks], None] | None = None,
) -> Results:
    """Scores the cases that have a mask, or a reference CTR, to compare with.

    `also` is given each film once the segmenter has seen it, with its true masks.
    """
    names, flagged = segmenter.mask_names, list[str]()
    usable = [case for case in cases if case.labelled & names or (case.ctr and can_measure(names))]
    if not usable:
        raise InputError(
            f"No film of the split {options.split!r} has a mask of what the model outputs: "
            f"{', '.join(sort_structures(names))}. Name the mask folders so."
        )

    def predict(case: Case, film: Film | None, truth: Masks) -> tuple[Masks, Masks]:
        assert film, "Data sets are listed from their images."
        scene = FilmContext(film)
        prediction = segmenter.examine(scene)
        if prediction.flags and segmenter.lesions:
            flagged.append(case.id)
        if also:
            also(case, scene, truth)
        return prediction.masks, prediction.heat

    lesions = names_with_unions(segmenter.lesions)
    results = scoring.score_cases(usable, predict, lesions, options.tolerance, disturb)
    if flagged := [name for some in cluster.gather(flagged) for name in some]:
        results.notes.append(
            f"Flagged films are scored too: {len(flagged)}, such as {min(flagged)}."
        )
    if unlabelled := len(cases) - len(usable):
        results.notes.append(f"{unlabelled} more films have no mask of what the model outputs.")
    return results
