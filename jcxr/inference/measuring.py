"""The stage from a film's masks to its CTR, with the uncertainty and any reason to withhold it."""

import functools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from jcxr.evaluation import ctr, ctr_interval
from jcxr.imaging.structures import LUNG_FIELDS, Masks
from jcxr.inference import flagging


class CtrEstimate(NamedTuple):
    """Holds a CTR before any flag has withheld it.

    Attributes:
        measurement: None if the masks give no CTR.
        uncertainty: half the width of its interval. None if it or the model has none.
        flags: what is wrong with it.
    """

    measurement: ctr.Measurement | None = None
    uncertainty: float | None = None
    flags: tuple[str, ...] = ()


def estimate_ctr(
    masks: Masks,
    probabilities: Mapping[str, np.ndarray],
    image: np.ndarray,
    *,
    tilt: float,
    interval_scale: float,
    drop_small_components: bool,
    mirrored: bool,
) -> CtrEstimate:
    """Measures the CTR along the film's own axis, and says how far it may be off.

    Args:
        masks: boolean (H, W), on the film's grid.
        probabilities: (S, S), on the segmenter's.
        image: the film on that grid, with bone bright.
        tilt: of the film, in degrees clockwise.
        interval_scale: the model's; see `ctr_interval`. With 0 it has no intervals.
        mirrored: whether the patient's left is on the picture's left.
    """
    measurement = ctr.measure(masks, drop_small_components=drop_small_components, tilt=tilt)
    flags = flagging.ctr_flags(measurement)
    if not measurement or not interval_scale:
        return CtrEstimate(measurement, None, flags)
    fields = [probabilities[name] for name in probabilities.keys() & LUNG_FIELDS]
    chest = functools.reduce(np.maximum, fields)
    spread = ctr_interval.spread(image, probabilities["heart"], chest, measurement.ctr, tilt)
    uncertainty = interval_scale * spread.value
    side = "left" if spread.is_on_right != mirrored else "right"
    doubts = flagging.interval_flags(measurement, uncertainty, spread.organ, side)
    return CtrEstimate(measurement, uncertainty, doubts or flags)
