"""Fits the width of a trained model's CTR intervals to its validation films."""

import dataclasses
import logging

from jcxr.data.case import Case
from jcxr.evaluation import ctr, ctr_interval
from jcxr.inference.pipeline import Pipeline
from jcxr.workflows.evaluate.models import score_pipeline
from jcxr.workflows.evaluate.scoring import ScoringOptions

logger = logging.getLogger(__name__)


def fit_interval_scale(pipeline: Pipeline, cases: list[Case], inherited: float) -> float:
    """Returns the `interval_scale` that suits those `val` films of `cases` that have a CTR.

    Args:
        inherited: the scale of the model that it was fine-tuned from, or else 0. It stands if there
            are too few such films.
    """
    if not ctr.can_measure(set(pipeline.structures.supervised)):
        return 0
    cases = [c for c in cases if c.split == "val" and (c.ctr or ctr.can_measure(c.labelled))]
    errors, spreads = [], []
    if len(cases) >= ctr_interval.MIN_REFERENCES:
        unscaled = dataclasses.replace(pipeline, interval_scale=1)
        for each in score_pipeline(unscaled, cases, ScoringOptions("val", pictures=False)).scores:
            if each.reference_ctr is not None and each.doubt and each.doubt.uncertainty:
                errors.append(each.ctr_error)
                spreads.append(each.doubt.uncertainty)
    if len(errors) >= ctr_interval.MIN_REFERENCES:
        logger.info("The CTR's intervals are fitted to %d val films.", len(errors))
        return round(ctr_interval.fit_scale(errors, spreads), 4)
    logger.info(
        "Fitting the CTR's intervals takes %d val films with a CTR, so the model %s.",
        ctr_interval.MIN_REFERENCES,
        "keeps the scale of the one that it started from" if inherited else "has none",
    )
    return inherited
