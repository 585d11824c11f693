"""Simulates the faults that the film checks must find, and labels every example for them."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from jcxr.data import film_checks as checks
from jcxr.data.augment.negative_examples import mock_lateral, mock_other_picture
from jcxr.data.augment.on_device import AugmentParams
from jcxr.data.augment.policies import Augmented, RandomAugmentation
from jcxr.data.examples import Example
from jcxr.data.film_labels import Head
from jcxr.imaging.interpolation import align_corners_weights
from jcxr.imaging.morphology import Box, bounding_box, fill_rows, full_box

# The probability of each fault. An example has at most one.
_SHARES = {
    "turned": 0.025,
    "negative": 0.015,
    "lateral": 0.008,
    "other": 0.015,
    "tilted": 0.06,
    "cropped": 0.08,
    "covered": 0.07,
}
_MAX_TILT = 45.0
_SAMPLES = 96  # Along each side of the warped picture, to find what of the chest it shows.

# Each pair is the share that is harmless, and the share that is a fault. Between them the label is
# left out.
_LOST_WIDTH = (0.02, 0.05)
_LOST_BASE = (0.08, 0.2)
_LOST_TOP = (0.15, 0.28)
_ROWS_AT_EDGE = (0.15, 0.4)
_COVERED_AREA = (0.03, 0.08)


@dataclasses.dataclass(frozen=True)
class WithFaults:
    """Gives some examples a fault before `base` augments them. It is an `Augmentation`.

    An example's label of `checks.PICTURE` says what it is, and its other checks are filled in here.
    """

    variants: ClassVar[int] = 1
    base: RandomAugmentation

    def __call__(self, example: Example, variant: int, rng: np.random.Generator) -> Augmented:
        """Returns the example with a label for each check, and the warp that those allow for."""
        base = dataclasses.replace(self.base, decoys=0)
        shares = list(_SHARES.values())
        fault = rng.choice([*_SHARES, ""], p=[*shares, 1 - sum(shares)])
        kind = checks.PICTURE.classes[example.labels[checks.PICTURE.column].argmax()]
        if kind != checks.FRONTAL:
            return _not_frontal(example, kind, base, rng)
        if fault == "lateral":
            mock = example._replace(image=mock_lateral(example.image, rng))
            return _not_frontal(mock, checks.LATERAL, base, rng)
        if fault == "other":
            mock = example._replace(image=mock_other_picture(example.image, example.lungs(), rng))
            return _not_frontal(mock, checks.OTHER, base, rng)
        if fault in ("turned", "negative"):
            turns = int(rng.integers(1, 4)) if fault == "turned" else 0
            return _misoriented(example, turns, not turns or rng.random() < 0.25, base, rng)

        if fault == "tilted":
            base = dataclasses.replace(base, degrees=_MAX_TILT)
        if fault == "cropped":
            base = dataclasses.replace(base, shift=base.shift / 4, zoom=base.zoom / 4)
        example, params = base(example, variant, rng)
        assert params, "A random augmentation always has a warp."
        return _frontal(example, params, fault, rng)


def _not_frontal(
    example: Example, kind: str, base: RandomAugmentation, rng: np.random.Generator
) -> Augmented:
    """Labels a lateral film or another picture, which is now and then turned or inverted."""
    image = np.rot90(example.image, rng.integers(4) if rng.random() < 0.1 else 0)
    if rng.random() < 0.1:
        image = 1 - image
    bare = Example(image, {}, labels=example.missing_labels())
    return base(_labelled(bare, {checks.PICTURE: kind}), 0, rng)


def _misoriented(
    example: Example, turns: int, negative: bool, base: RandomAugmentation, rng: np.random.Generator
) -> Augmented:
    """Turns or inverts a film. It keeps no masks, since prediction first puts it right."""
    example, params = base(example, 0, rng)
    image = np.rot90(1 - example.image if negative else example.image, -turns)
    bare = Example(image, {}, labels=example.missing_labels())
    answers = {checks.PICTURE: checks.FRONTAL, checks.TURNS: turns, checks.NEGATIVE: int(negative)}
    return _labelled(bare, answers), params


def _frontal(
    example: Example, params: AugmentParams, fault: str, rng: np.random.Generator
) -> Augmented:
    """Crops or covers an upright film if that is its `fault`, and labels what the warp shows."""
    tilt = _tilt(params.coordinates)
    lungs, frame = example.lungs(), full_box(example.image.shape)
    is_cut_off = is_covered = None
    if lungs.any():
        is_covered = False
        if fault == "covered":
            example, is_covered = _cover(example, lungs, rng)
        if fault == "cropped":
            frame = _draw_frame(lungs, rng)
            example, params = _crop(example, params, frame, rng)
        is_cut_off = _is_cut_off(lungs, frame, params.coordinates)
    answers = {checks.PICTURE: checks.FRONTAL, checks.TURNS: 0, checks.NEGATIVE: 0}
    example = _labelled(example, answers | {checks.CUT_OFF: is_cut_off, checks.COVERED: is_covered})
    labels = {**example.labels, checks.TILT.column: checks.tilt_target(tilt)}
    return example._replace(labels=labels), params


def _labelled(example: Example, answers: Mapping[Head, Any]) -> Example:
    targets = {head.column: checks.one_hot(head, answer) for head, answer in answers.items()}
    return example._replace(labels={**example.labels, **targets})


def _tilt(coordinates: np.ndarray) -> float:
    """Returns the degrees, clockwise, by which a warp's grid (2, n, n) turns the picture."""
    rows, columns = coordinates
    along_x = [(grid[:, -1] - grid[:, 0]).mean() for grid in (columns, rows)]
    along_y = [(grid[-1] - grid[0]).mean() for grid in (columns, rows)]
    return float(np.degrees(np.arctan2(along_y[0] - along_x[1], along_x[0] + along_y[1])))


def _cover(
    example: Example, lungs: np.ndarray, rng: np.random.Generator
) -> tuple[Example, bool | None]:
    """Lays a plain box or disc over the film, and says whether it hides too much of the chest."""
    side = len(lungs)
    centre, radii = side * rng.uniform(0.1, 0.9, 2), side * rng.uniform(0.05, 0.3, 2)
    down, across = np.abs(np.arange(side) - centre[:, None]) / radii[:, None]
    if rng.random() < 0.8:
        hidden = (down[:, None] < 1) & (across < 1)
    else:
        hidden = down[:, None] ** 2 + across**2 < 1
    chest = fill_rows(lungs)
    share = (hidden & chest).sum() / chest.sum()
    image = np.where(hidden, _plain(side, rng), example.image)
    return example._replace(image=image), _verdict((share, _COVERED_AREA))


def _draw_frame(lungs: np.ndarray, rng: np.random.Generator) -> Box:
    """Draws a box that cuts into the chest on one or two sides, or only comes close to it."""
    spans = []
    cut = rng.choice(4, rng.integers(1, 3), p=[0.15, 0.25, 0.3, 0.3])  # Top, base, left, right.
    for axis, span in enumerate(bounding_box(lungs)):
        length = span.stop - span.start
        start, stop = 0, len(lungs)
        if 2 * axis in cut:
            start = max(span.start + int(length * rng.uniform(-0.08, 0.4)), 0)
        if 2 * axis + 1 in cut:
            stop = min(span.stop - int(length * rng.uniform(-0.08, 0.4)), stop)
        spans.append(slice(start, stop))
    return spans[0], spans[1]


def _crop(
    example: Example, params: AugmentParams, frame: Box, rng: np.random.Generator
) -> tuple[Example, AugmentParams]:
    """Pads over all but `frame`, and most often enlarges that to fill the picture."""
    side = len(example.image)
    inside = np.zeros((side, side), bool)
    inside[frame] = True
    image = np.where(inside, example.image, _plain(side, rng))
    masks = {name: mask * inside for name, mask in example.masks.items()}
    if rng.random() < 0.6:
        start = np.array([span.start for span in frame])[:, None, None]
        stop = np.array([span.stop for span in frame])[:, None, None]
        coordinates = start + params.coordinates * (stop - start) / side
        params = params._replace(coordinates=coordinates.astype(np.float32))
    return example._replace(image=image, masks=masks), params


def _plain(side: int, rng: np.random.Generator) -> np.ndarray:
    """Returns padding (side, side): black, white or grey, and sometimes grainy."""
    plain = np.full((side, side), rng.choice([0, 1, rng.random()]), np.float32)
    if rng.random() < 0.25:
        plain += rng.uniform(0, 0.08) * (rng.random(plain.shape, np.float32) - 0.5)
    return plain.clip(0, 1)


def _is_cut_off(lungs: np.ndarray, frame: Box, coordinates: np.ndarray) -> bool | None:
    """Says whether the warped picture of `frame` lacks too much of the chest, or None if unsure."""
    weights = align_corners_weights(coordinates.shape[-1], _SAMPLES)
    rows, columns = np.rint(weights @ coordinates @ weights.T).astype(int)
    in_frame = _is_within(rows, frame[0]) & _is_within(columns, frame[1])
    rows, columns = rows[in_frame], columns[in_frame]
    is_lung = lungs[rows, columns]
    if not is_lung.any():
        return True
    rows, columns = rows[is_lung], columns[is_lung]
    all_rows, all_columns = bounding_box(lungs)
    height = all_rows.stop - all_rows.start
    return _verdict(
        (1 - (np.ptp(columns) + 1) / (all_columns.stop - all_columns.start), _LOST_WIDTH),
        ((all_rows.stop - 1 - rows.max()) / height, _LOST_BASE),
        ((rows.min() - all_rows.start) / height, _LOST_TOP),
        (lungs[:, [0, -1]].sum(0).max() / height, _ROWS_AT_EDGE),  # The film itself may be cut.
    )


def _is_within(indices: np.ndarray, span: slice) -> np.ndarray:
    return (span.start <= indices) & (indices < span.stop)


def _verdict(*measures: tuple[float, tuple[float, float]]) -> bool | None:
    """Says whether any share is a fault. It is None if none is, but not all are harmless."""
    if any(share >= fault for share, (_, fault) in measures):
        return True
    return False if all(share <= harmless for share, (harmless, _) in measures) else None
