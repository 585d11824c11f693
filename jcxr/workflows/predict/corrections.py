"""Turns masks that a person has changed into a revision of their film's review, and back."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from jcxr.evaluation import ctr, zones
from jcxr.imaging.morphology import bounding_box
from jcxr.imaging.spans import Span
from jcxr.imaging.structures import CHEST, LUNG_FIELDS, Masks, names_with_unions, with_unions
from jcxr.inference import flagging
from jcxr.inference.lesions import on_coarse_grid, separate_lungs
from jcxr.inference.measuring import CtrEstimate
from jcxr.inference.prediction import Prediction
from jcxr.io.mask_table import decode_masks, encode_masks
from jcxr.workflows.predict import cells, reviews
from jcxr.workflows.predict.journal import FACTS
from jcxr.workflows.predict.reviews import Revision

Row = Mapping[str, Any]

_LUNGS = LUNG_FIELDS - {CHEST}
MEASURED_FROM = {"heart": {"heart"}, "chest": LUNG_FIELDS}


@dataclasses.dataclass(frozen=True)
class Correction:
    """Holds a film's masks as the model drew them, and as a person has them.

    Attributes:
        row: the model's.
        model, masks: boolean (H, W) by structure, without unions.
        moved: the widths of the "heart" and the "chest" that the person placed by hand.
    """

    row: Row
    model: Masks
    masks: Masks
    moved: Mapping[str, Span] = dataclasses.field(default_factory=dict)

    def edited(self) -> list[str]:
        """Lists the structures whose masks are not the model's. One that it left out is empty."""

        def differs(name: str, mask: np.ndarray) -> bool:
            if mask is self.model.get(name):
                return False
            return (
                not np.array_equal(mask, self.model[name])
                if name in self.model
                else bool(mask.any())
            )

        return [name for name, mask in self.masks.items() if differs(name, mask)]

    def final_masks(self) -> dict[str, np.ndarray]:
        """Returns the person's masks, in which the model's chest follows lungs that they changed.

        Otherwise it would hide a lung that they have made narrower.
        """
        edited, masks = set(self.edited()), dict(self.masks)
        if CHEST in masks and CHEST not in edited and edited & _LUNGS:
            before, after = (with_unions(each)["lungs"] for each in (self.model, masks))
            old, new = bounding_box(before)[1], bounding_box(after)[1]
            masks[CHEST] = chest = masks[CHEST] | (after & ~before)
            if new.start != old.start:
                chest[:, : new.start] = False
            if new.stop != old.stop:
                chest[:, new.stop :] = False
        return masks

    def spans(self, masks: Masks) -> dict[str, Span]:
        """Finds the widths of `final_masks`, and puts any that were moved in their place."""
        return {**ctr.spans(with_unions(masks), tilt=self.row[FACTS]["tilt"]), **self.moved}

    def revision(self, source: str, lesions: Collection[str], *, seen_whole: bool) -> Revision:
        """Describes the film as accepted or, if anything was changed, as corrected.

        Args:
            seen_whole: whether the person was shown every mask and passed them. If not, they answer
                only for what they changed, and a flag stands unless that was the heart or a lung.
        """
        edited, masks, facts = self.edited(), self.final_masks(), self.row[FACTS]
        changed = [n for n in masks if n in edited or masks[n] is not self.masks[n]]
        vouched = {*edited, *(masks.keys() - changed if seen_whole else ())}
        vouched -= {name for span in self.moved for name in MEASURED_FROM[span]}

        has_ctr = ctr.can_measure(names_with_unions(masks))
        deciding = {"heart", *LUNG_FIELDS, *lesions} if has_ctr else masks
        is_cleared = seen_whole or self.row["status"] == "ok" or any(n in deciding for n in edited)
        measured = ctr.of_spans(self.spans(masks)) if has_ctr and is_cleared else None
        flags = flagging.ctr_flags(measured) if has_ctr else ()
        if not is_cleared:
            flags = ("Its heart and lungs have not been checked.",)

        own: dict[str, Any] = dict.fromkeys(set(cells.MEASUREMENTS) - set(cells.INTERVAL))
        spacing, spans = facts["spacing"] and tuple(facts["spacing"]), {}
        if measured and not flags:
            own |= cells.ctr_cells(measured, spacing, facts["spacing_source"])
            spans = {name: dataclasses.asdict(getattr(measured, name)) for name in MEASURED_FROM}
        whole = with_unions(masks)
        own |= dict.fromkeys(column for name in whole for column in cells.extent_columns(name))
        own |= cells.extent_cells(whole, spacing)
        for name in whole.keys() & lesions:
            own |= _lesion_cells(name, whole, edited)
        return Revision(
            decision=reviews.CORRECTED if edited or self.moved else reviews.ACCEPTED,
            source=source,
            film=facts["film"],
            model=facts["model"],
            masks=encode_masks(masks),
            model_masks=encode_masks({n: self.model.get(n, masks[n] & False) for n in changed}),
            edited=edited,
            vouched=sorted(vouched),
            spans=spans,
            moved=list(self.moved),
            cells=own,
            flags=flags,
        )


def measuring_facts(result: Prediction) -> Row:
    """Returns what it takes to measure a film's masks again, without the film or the model."""
    film, measured = result.film, result.estimate.measurement
    return {
        "shape": film.pixels.shape,
        "spacing": film.spacing_mm,
        "spacing_source": film.spacing_source,
        "tilt": measured.chest.tilt if measured else 0,
        "negative": result.negative,
    }


def as_reviewed(result: Prediction, revision: Revision | None) -> Prediction:
    """Puts a revision's masks and widths in the place of the model's."""
    if not revision:
        return result
    texts = {name: text for name, text in revision.masks.items() if name in result.masks}
    own = with_unions(decode_masks(texts, result.film.pixels.shape))
    measured = revision.measurement
    is_same = measured == result.measurement
    is_rejected = revision.decision == reviews.REJECTED
    return dataclasses.replace(
        result,
        masks={name: own.get(name, mask) for name, mask in result.masks.items()},
        flags=(revision.remark,) if is_rejected else tuple(revision.flags),
        notes=(revision.remark, *result.notes),
        unknown=tuple(name for name in result.unknown if name not in own),
        estimate=CtrEstimate(measured, result.estimate.uncertainty if is_same else None),
    )


def _lesion_cells(name: str, masks: Masks, edited: Collection[str]) -> dict[str, Any]:
    """Returns a lesion's cells, and empties those of the model's that an edit has outdated."""
    stale = cells.lesion_columns(name) if name in edited else []
    shares = {}
    if "lungs" in masks and masks["lungs"].any():
        shares = zones.covered_fractions(on_coarse_grid(masks[name]), separate_lungs(masks))
    return dict.fromkeys(stale) | cells.lesion_cells(name, masks[name], shares)
