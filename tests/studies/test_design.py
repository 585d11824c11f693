import collections

import numpy as np
import pytest

from jcxr import InputError
from jcxr.data.case import Case, SplitRule
from jcxr.data.fingerprints import Fingerprint
from jcxr.io.film import Film
from jcxr.studies.design import Design, arms, divisions
from jcxr.studies.disturbances import Disturbance
from tests.support import box


def test_each_arm_is_tested_against_one_that_differs_in_one_thing():
    design = Design([], ["a", "b"], ["m"], vary=["config.x = 1, 2,"], overrides={"y": "3"})
    assert [(arm.label, arm.baseline) for arm in arms(design)] == [
        ("m", ""),
        ("a x=1", "m"),
        ("a x=2", "a x=1"),
        ("b x=1", "a x=1"),
        ("b x=2", "b x=1"),
    ]
    assert arms(design)[2].overrides == {"x": "2", "y": "3"}


def test_the_starting_model_can_be_varied():
    found = arms(Design([], ["a"], vary=["init=none,default"]))
    assert [(arm.init, arm.baseline, arm.overrides) for arm in found] == [
        (None, "", {}),
        ("default", "a init=none", {}),
    ]
    with pytest.raises(InputError, match="init is given twice"):
        arms(Design([], ["a"], vary=["init=none,default"], init="default"))


def test_one_at_a_time_leaves_every_other_key_at_its_first_value():
    design = Design([], ["a"], vary=["x=1,2,3", "y=p,q"], one_at_a_time=True)
    assert [(arm.label, arm.baseline, *arm.overrides.values()) for arm in arms(design)] == [
        ("a", "", "1", "p"),
        ("a x=2", "a", "2", "p"),
        ("a x=3", "a", "3", "p"),
        ("a y=q", "a", "1", "q"),
    ]


def cases_of(count, **facts):
    """Makes two films for each patient. The last is a copy of the first, under another patient."""
    thumbnails = np.random.default_rng(0).random((count, 256))
    thumbnails[-1] = thumbnails[0]
    cases = [Case(f"c{i}", "set", "", {}, f"p{i // 2}", **facts) for i in range(count)]
    return cases, {c.id: Fingerprint("", "", t) for c, t in zip(cases, thumbnails, strict=True)}


@pytest.mark.parametrize("count", [2, 5])
def test_folds_test_each_film_once_and_keep_patients_and_copies_together(count):
    cases, identities = cases_of(42, split="train")
    folds = divisions(Design([], folds=count), cases, identities, SplitRule())
    tested = collections.Counter(case.id for fold in folds for case in fold.scored)
    assert tested == dict.fromkeys(identities, 1)
    for fold in folds:
        splits = [case.split for case in fold.training]
        assert splits[::2] == splits[1::2]
        assert splits[0] == splits[-1]
        assert splits.count("test") in (40 // count, 40 // count + 2)
        assert splits.count("val") in (4, 6)


def test_more_folds_than_patients_are_refused():
    with pytest.raises(InputError, match="fewer --folds"):
        divisions(Design([], folds=5), *cases_of(8), SplitRule())


def disturb(text, name="a", pixels=None):
    mask = box(40, 60, 90, 110, (100, 200))
    film = Film(np.float32(mask) if pixels is None else pixels)
    film, masks = Disturbance.parse(text)(Case(name, "", "", {}, ""), film, {"heart": mask})
    return film.pixels, masks["heart"]


def test_a_shift_has_its_length_and_takes_the_masks_along():
    ends = []
    for name in "aab":
        pixels, mask = disturb(" Shift = 20/100", name)
        assert np.abs(pixels - mask).max() < 0.51
        ends.append((np.argwhere(mask).mean(0) - (49.5, 99.5)) / (100, 200))
    np.testing.assert_allclose(np.hypot(*np.transpose(ends)), 0.2, atol=0.006)
    assert (ends[0] == ends[1]).all() and (ends[0] != ends[2]).any()


def test_a_move_leaves_a_pale_films_range_as_it_is():
    pale = np.float32(0.5 + 0.1 * box(20, 80, 20, 180, (100, 200)))
    pale[1, 1] = 0  # A burnt-in marker is black.
    assert np.percentile(disturb("shift=0.2", pixels=pale)[0], [1, 99]) == pytest.approx([0.5, 0.6])


def test_the_other_disturbances():
    ramp = np.tile(np.linspace(0, 1, 200, dtype=np.float32), (100, 1))
    assert np.ptp(disturb("rotate=90", pixels=ramp)[0][:, 100]) == pytest.approx(0.5, abs=0.01)
    np.testing.assert_allclose(disturb("gamma=2", pixels=ramp)[0], ramp**2)
    steep = disturb("contrast=2", pixels=ramp)[0]
    np.testing.assert_allclose(steep, np.clip(2 * ramp - 0.5, 0, 1), atol=1e-6)
    noisy, mask = disturb("noise=0.05", pixels=np.full((100, 200), 0.5, np.float32))
    assert (noisy.std(), mask.sum()) == (pytest.approx(0.05, rel=0.03), 400)
