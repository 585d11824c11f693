import numpy as np
import pytest
from scipy import ndimage

from jcxr import Film
from jcxr.imaging.preprocessing import Preprocessing
from jcxr.imaging.structures import Structures
from jcxr.inference.context import FilmContext
from jcxr.inference.lesions import separate_lungs
from jcxr.inference.orientation import Orientation
from jcxr.inference.pipeline import Pipeline
from jcxr.inference.preprocessor import LungPrediction, Preprocessor
from jcxr.inference.segmenter import Segmentation
from jcxr.methods import stacking
from jcxr.methods.ensemble import ensemble_pipeline
from jcxr.training.stacking import fit
from tests.support import box

SHAPE = (128, 128)
LUNGS = box(32, 96, 32, 56, SHAPE) | box(32, 96, 72, 96, SHAPE)
SOUND = LungPrediction(separate_lungs({"lungs": LUNGS}), False, (), (), 0.9)
SPOT, SLIVER = box(36, 48, 36, 48, SHAPE), box(60, 90, 80, 82, SHAPE)


class Bright:
    """Marks whatever is bright, at the film's own scale within the lungs' box."""

    structures = Structures(("lesion",), ("lesion",))
    heads = ()

    def __init__(self, lungs=SOUND, opening=0, steps="R", size=64, margin=0):
        preprocessing = Preprocessing(size, steps=steps, margin=margin)
        self.preprocess = Preprocessor(preprocessing, lambda context: lungs)
        self.pipeline = Pipeline(self, self.preprocess, opening=opening)

    def orientations(self, context):
        return [Orientation()]

    def segment(self, context, orientation):
        probabilities = orientation.apply(self.preprocess(context).image)[None]
        return Segmentation(probabilities, probabilities - 0.5)

    def predict(self, film):
        return self.pipeline.predict(FilmContext(film))


def test_lesions_are_pasted_back_and_measured_by_zone():
    result = Bright().predict(Film(np.float32(SPOT | box(0, 9, 0, 9, SHAPE))))
    np.testing.assert_array_equal(result.masks["lesion"], SPOT)
    np.testing.assert_array_equal(result.heat["lesion"], SPOT)
    shares = result.lesions["lesion"].shares
    assert (shares["right_lung"], shares["left_lung"]) == pytest.approx((144 / 1536, 0), abs=0.003)
    assert shares["right_upper"] == pytest.approx(144 / 512, abs=0.01)
    assert (result.flags, result.quality, result.ctr) == ((), 0.9, None)


def test_the_opening_is_a_binary_one_scaled_to_the_grid():
    marks = SPOT | SLIVER | box(40, 43, 48, 54, SHAPE) | box(70, 74, 40, 44, SHAPE)
    mask = Bright(opening=32).predict(Film(np.float32(marks))).masks["lesion"]
    np.testing.assert_array_equal(mask, ndimage.binary_opening(marks, np.ones((4, 4))))
    assert mask.sum() == 144 + 16


def test_an_effusion_that_runs_out_of_the_region_is_followed():
    effusion = box(84, 116, 40, 56, SHAPE)  # The region ends at row 104.
    mask = Bright(margin=1 / 16).predict(Film(np.float32(effusion))).masks["lesion"]
    assert mask[85:115, 41:55].all()


def test_a_negative_is_inverted_on_the_lung_models_word():
    result = Bright(SOUND._replace(negative=True)).predict(Film(1 - np.float32(SPOT)))
    np.testing.assert_array_equal(result.masks["lesion"], SPOT)
    assert result.notes == ("The film is a negative, and was inverted.",)


def test_without_sound_lungs_the_whole_film_is_searched_and_flagged():
    corner = box(0, 10, 0, 10, SHAPE)
    result = Bright(LungPrediction({}, False, ("No lungs.",), (), 0.0)).predict(
        Film(np.float32(corner))
    )
    assert result.masks["lesion"][:8, :8].all()
    assert (result.flags, result.lesions["lesion"].shares) == (("No lungs.",), {})


@pytest.mark.parametrize(("method", "outside"), [("and", False), ("or", True)])
def test_members_with_other_regions_meet_on_the_film(method, outside):
    corner = box(0, 10, 0, 10, SHAPE)
    members = [Bright().pipeline, Bright(steps="none", size=128).pipeline]
    ensemble = ensemble_pipeline(members, method, {})
    mask = ensemble.predict(FilmContext(Film(np.float32(SPOT | corner)))).masks["lesion"]
    np.testing.assert_array_equal(mask, SPOT | (corner & outside))


def test_the_mean_is_of_probabilities():
    answers = np.float32([0.9, 0.4, 0.5]).reshape(1, 3, 1, 1, 1)
    assert stacking.combine("mean", {}, answers).item() == pytest.approx(0.6)


def test_stacking_learns_whom_to_trust_and_only_dense_layers_learn_exclusive_or():
    answers = np.float32(np.random.default_rng(0).integers(2, size=(4000, 2, 1)))
    cases = np.float32([[0, 0], [0, 1], [1, 0], [1, 1]]).reshape(4, 2, 1, 1, 1)

    def marks(method, truth):
        weights = fit(method, answers, np.float32(truth), np.ones((4000, 1), bool))
        return (stacking.combine(method, weights, cases).ravel() > 0.5).tolist()

    assert marks("logistic", answers[:, 1]) == [False, True, False, True]
    assert marks("dense", answers[:, 0] != answers[:, 1]) == [False, True, True, False]
