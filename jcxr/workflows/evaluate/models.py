"""Scores a compiled model on cases that have been chosen already."""

from collections.abc import Callable, Sequence

from jcxr.data.case import Case
from jcxr.data.film_labels import has_labels
from jcxr.errors import InputError
from jcxr.evaluation.ctr import can_measure
from jcxr.evaluation.scoring import Doubt
from jcxr.imaging.structures import Masks, names_with_unions, sort_structures
from jcxr.inference.context import FilmContext
from jcxr.inference.pipeline import Pipeline
from jcxr.io.film import Film
from jcxr.methods.bone_suppression import BoneSuppressor
from jcxr.model_files.building import Predictor
from jcxr.runtime import cluster
from jcxr.workflows.evaluate.bone_suppression import SuppressionScores, score_suppression
from jcxr.workflows.evaluate.masks import (
    Disturb,
    MaskScores,
    Predicted,
    ScoredCases,
    score_masks,
    summarise_masks,
)
from jcxr.workflows.evaluate.scoring import ScoringOptions

ModelScores = MaskScores | SuppressionScores


def score_model(
    predictor: Predictor, cases: Sequence[Case], options: ScoringOptions, notes: Sequence[str]
) -> ModelScores:
    """Scores and summarises a model of any kind. `notes` go into the summary."""
    if isinstance(predictor, BoneSuppressor):
        return score_suppression(predictor, cases, options, notes)
    scored = score_pipeline(predictor, cases, options)
    scored.notes += notes
    return summarise_masks(scored, options)


def score_pipeline(
    pipeline: Pipeline,
    cases: Sequence[Case],
    options: ScoringOptions,
    disturb: Disturb | None = None,
    after_each: Callable[[Case, FilmContext, Masks], None] | None = None,
) -> ScoredCases:
    """Scores those `cases` that have a mask, a CTR or a film-level label to compare with.

    Args:
        after_each: is given each case once it is predicted, with its context and true masks.

    Raises:
        InputError: if there are no such cases.
    """
    names = names_with_unions(pipeline.structures.names)

    def is_usable(case: Case) -> bool:
        has_ctr = bool(case.ctr) and can_measure(names)
        return bool(case.labelled & names) or has_ctr or has_labels(case, pipeline.segmenter.heads)

    usable = list(filter(is_usable, cases))
    if not usable:
        raise InputError(
            f"No film of the split {options.split!r} has a mask of what the model outputs: "
            f"{', '.join(sort_structures(names))}. Name the mask folders so."
        )
    lesions = names_with_unions(pipeline.structures.lesions)
    flagged_here: list[str] = []

    def predict(case: Case, film: Film | None, truth: Masks) -> Predicted:
        assert film, "Data sets are listed from their images."
        context = FilmContext(film)
        prediction = pipeline.predict(context)
        if prediction.flags and lesions:
            flagged_here.append(case.id)
        if after_each:
            after_each(case, context, truth)
        measured, uncertainty, _ = prediction.estimate
        tilt = measured.chest.tilt if measured else 0
        doubt = Doubt(bool(prediction.flags), uncertainty, tilt, prediction.enlarged)
        return Predicted(prediction.masks, prediction.heat, prediction.labels, doubt)

    scored = score_masks(usable, predict, lesions, options, disturb)
    if flagged := [name for own in cluster.gather(flagged_here) for name in own]:
        scored.notes.append(
            f"Flagged films are scored too: {len(flagged)}, such as {min(flagged)}."
        )
    if unlabelled := len(cases) - len(usable):
        scored.notes.append(f"{unlabelled} more films have no mask of what the model outputs.")
    return scored
