"""Runs a segmenter, and then the stages that turn its probabilities into a `Prediction`."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jcxr.data.film_checks import CHECKS, FRONTAL
from jcxr.evaluation import ctr
from jcxr.imaging.geometry import resize
from jcxr.imaging.structures import ANATOMY, Masks, Structures, names_with_unions, with_unions
from jcxr.inference import flagging, postprocessing
from jcxr.inference.checks import Checks, predicted_view, read_checks
from jcxr.inference.context import FilmContext, with_wider_crop
from jcxr.inference.lesions import Lesions, describe_lesions, is_cut_off, separate_lungs
from jcxr.inference.measuring import CtrEstimate, estimate_ctr
from jcxr.inference.options import opening_side
from jcxr.inference.orientation import Orientation, choose_orientation
from jcxr.inference.postprocessing import Maps
from jcxr.inference.prediction import Prediction
from jcxr.inference.preprocessor import LungPrediction, Preprocessor
from jcxr.inference.quality import MIN_CHECKED_QUALITY, MIN_QUALITY, Quality, assess
from jcxr.inference.segmenter import Segmentation, Segmenter
from jcxr.io.film import Film

# Maps masks (H, W) and the film's pixels (H, W), with bone bright, to better masks of some of them.
Refine = Callable[[Masks, np.ndarray], Masks]

_LUNG_MODEL_SIDE = 512  # Cropping to the lungs needs no larger a film than this.


class Candidate(NamedTuple):
    """Holds the post-processed result of one orientation. Its arrays are still in it."""

    orientation: Orientation
    segmentation: Segmentation
    maps: Maps
    masks: dict[str, np.ndarray]
    quality: Quality
    checks: Checks | None


@dataclasses.dataclass(frozen=True, eq=False)
class Pipeline:
    """Predicts with any segmenter. It may be called from several threads.

    Attributes:
        preprocessor: the segmenter's, or for an ensemble that of a member with a lung model.
        remove_small_components: whether anatomical masks lose theirs.
        opening: see `PredictOptions`.
        refine: a last step for the masks of films that are not flagged, such as a shape model.
        empty_is_unknown: whether a flagged film's empty mask says nothing even of an organ.
        wording: of the flags that depend on the method.
        interval_scale: turns a CTR's spread into its uncertainty. With 0 it has no interval.
    """

    segmenter: Segmenter
    preprocessor: Preprocessor
    remove_small_components: bool = True
    opening: int = 0
    refine: Refine | None = None
    empty_is_unknown: bool = False
    wording: flagging.FlagWording = dataclasses.field(default_factory=flagging.FlagWording)
    interval_scale: float = 0

    @property
    def structures(self) -> Structures:
        """Returns what the segmenter outputs."""
        return self.segmenter.structures

    def predict(self, context: FilmContext, *, measure_ctr: bool = True) -> Prediction:
        """Segments a film, measures its CTR and flags it if the result is not to be trusted."""
        film = context.film
        region, image = self.segmenter.preprocess(context)
        if not image.any():
            return self._blank_prediction(context)
        best = self._best_candidate(context)
        if self._needs_wider_crop(context, best):
            return self.predict(context.cached(with_wider_crop), measure_ctr=measure_ctr)

        lung_prediction = self.preprocessor.lung_prediction(context)
        negative = best.orientation.negative != lung_prediction.negative
        labels = best.segmentation.labels
        flags = flagging.header_flags(film) or lung_prediction.flags or self._mask_flags(best)

        # Some makers call every PA film mirrored, so the heart must bear the header out.
        heart_offset = None if flags else flagging.heart_offset(best.masks)
        swapped = film.mirrored and heart_offset is not None and heart_offset < 0
        maps = postprocessing.turn_back(best.maps, best.orientation)
        if swapped:
            maps = postprocessing.swap_sides(maps)

        masks = postprocessing.masks_on_film(maps, region, film.pixels.shape)
        if self.refine and not flags and not swapped:
            masks |= self.refine(masks, 1 - film.pixels if negative else film.pixels)
        masks = with_unions(masks)

        estimate = CtrEstimate()
        if measure_ctr and ctr.can_measure(masks) and not flags:
            estimate = estimate_ctr(
                masks,
                maps.probabilities,
                1 - image if negative else image,
                tilt=best.checks.tilt if best.checks else 0,
                interval_scale=self.interval_scale,
                drop_small_components=not self.remove_small_components,
                mirrored=swapped,
            )
            flags = estimate.flags

        view = predicted_view(labels, best.checks)
        notes = flagging.notes(
            film,
            estimate.measurement,
            predicted_view=view,
            negative=negative,
            heart_offset=heart_offset,
            swapped=swapped,
        )
        return Prediction(
            film=film,
            masks=masks,
            flags=flags,
            notes=() if flags else tuple(dict.fromkeys(notes + lung_prediction.notes)),
            quality=self._quality(best, lung_prediction),
            lesions=self._lesions(context, maps.probabilities, masks, flagged=bool(flags)),
            negative=negative,
            unknown=self._unknown(masks) if flags else (),
            labels={name: each for name, each in labels.items() if each.head not in CHECKS},
            view=film.view or view,
            estimate=estimate,
            _region=region,
            _grid_probabilities=maps.probabilities,
        )

    def find_lungs(self, context: FilmContext) -> LungPrediction:
        """Finds the lungs on a downscaled copy of a film, for a model that crops to them."""
        found = self.predict(FilmContext(_downscaled(context.film)), measure_ctr=False)
        lungs = {} if found.flags else separate_lungs(found.masks)
        return LungPrediction(lungs, found.negative, found.flags, found.notes, found.quality)

    def stage_pictures(self, context: FilmContext) -> dict[str, np.ndarray]:
        """Returns the segmenter's intermediate images, or else its input and outputs, by title."""
        as_stored = context.cached(self.segmenter.segment, Orientation())
        if as_stored.pictures:
            return dict(self._best_candidate(context).segmentation.pictures or {})
        outputs = zip(self.structures.names, as_stored.probabilities, strict=True)
        return {"preprocessed": self.segmenter.preprocess(context).image, **dict(outputs)}

    def _best_candidate(self, context: FilmContext) -> Candidate:
        candidate = functools.cache(functools.partial(self._candidate, context))
        orientations = self.segmenter.orientations(context)
        first = candidate(orientations[0])
        if not first.checks:
            return candidate(choose_orientation(orientations, lambda each: candidate(each).quality))
        if first.checks.picture != FRONTAL:
            return first
        righted = candidate(first.checks.orientation)  # Most often, that is the first.
        is_better = righted.checks and righted.checks.as_shown > first.checks.as_shown
        return righted if is_better else first

    def _candidate(self, context: FilmContext, orientation: Orientation) -> Candidate:
        """Segments a film in one orientation, post-processes the result and rates it."""
        names, image = self.structures.names, self.segmenter.preprocess(context).image
        segmentation = context.cached(self.segmenter.segment, orientation)
        maps = Maps(
            dict(zip(names, segmentation.probabilities, strict=True)),
            dict(zip(names, segmentation.margins, strict=True)),
        )
        side = opening_side(self.opening, len(image))
        maps = postprocessing.open_lesions(maps, self.structures.lesions, side)
        if self.remove_small_components:
            maps = postprocessing.clean_anatomy(maps)
        masks = postprocessing.threshold(maps)
        checks = read_checks(segmentation.labels)
        tilt = checks.tilt if checks else 0
        quality = assess(orientation.apply(image), maps.probabilities, masks, tilt)
        return Candidate(orientation, segmentation, maps, masks, quality, checks)

    def _needs_wider_crop(self, context: FilmContext, best: Candidate) -> bool:
        """Says whether the crop cuts a lesion off, as when an effusion has shrunk its lung."""
        if context.first_attempt or not self.preprocessor.preprocessing.needs_lungs:
            return False
        region, shape = self.segmenter.preprocess(context).region, context.film.pixels.shape
        masks = (best.orientation.turn_back(best.masks[name]) for name in self.structures.lesions)
        return any(is_cut_off(mask, region, shape) for mask in masks)

    def _mask_flags(self, best: Candidate) -> tuple[str, ...]:
        if best.segmentation.failure:
            return (best.segmentation.failure,)
        masks = {name: best.masks[name] for name in self.structures.names}
        min_quality = MIN_CHECKED_QUALITY if best.checks and self.interval_scale else MIN_QUALITY
        flags = (
            flagging.turn_flags(best.orientation.turns)
            or flagging.check_flags(best.checks)
            or flagging.mask_flags(masks, best.quality, min_quality)
        )
        return tuple(self.wording.prefix + flag for flag in flags)

    def _quality(self, best: Candidate, lung_prediction: LungPrediction) -> float:
        """Returns the quality of the model's own anatomy or, if it has none, its lung model's."""
        has_anatomy = any(name in ANATOMY for name in self.structures.names)
        if self.preprocessor.find_lungs and not has_anatomy:
            return lung_prediction.quality
        return best.quality.score

    def _lesions(
        self, context: FilmContext, probabilities: Masks, masks: Masks, *, flagged: bool
    ) -> dict[str, Lesions]:
        if flagged or not self.structures.lesions:
            lungs: Masks = {}
        elif "lungs" in masks:
            lungs = separate_lungs(masks)
        else:
            lungs = self.preprocessor.lung_prediction(context).lungs
        region = self.segmenter.preprocess(context).region
        return {
            name: describe_lesions(probabilities[name], region, masks[name], lungs)
            for name in self.structures.lesions
        }

    def _unknown(self, masks: Masks) -> tuple[str, ...]:
        """Lists the empty masks of a flagged film that do not show their structure to be absent."""
        doubted = masks if self.empty_is_unknown else names_with_unions(self.structures.lesions)
        return tuple(name for name in masks if name in doubted and not masks[name].any())

    def _blank_prediction(self, context: FilmContext) -> Prediction:
        names, shape = self.structures.names, context.film.pixels.shape
        region, zeros = self.segmenter.preprocess(context)
        probabilities = dict.fromkeys(names, zeros)
        masks = with_unions({name: np.zeros(shape, bool) for name in names})
        return Prediction(
            film=context.film,
            masks=masks,
            flags=(self.wording.blank,),
            notes=(),
            quality=0,
            lesions=self._lesions(context, probabilities, masks, flagged=True),
            negative=False,
            unknown=self._unknown(masks),
            labels={},
            view=context.film.view,
            estimate=CtrEstimate(),
            _region=region,
            _grid_probabilities=probabilities,
        )


def _downscaled(film: Film) -> Film:
    scale = min(_LUNG_MODEL_SIDE / max(film.pixels.shape), 1)
    shape = tuple(math.ceil(side * scale) for side in film.pixels.shape)
    return dataclasses.replace(film, pixels=resize(film.pixels, shape))
