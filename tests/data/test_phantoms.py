import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from jcxr.data.phantoms.radiograph import make_phantom
from jcxr.data.phantoms.shapes import Chord, ConeBeam, Ellipsoid, Tube, union_length
from jcxr.evaluation.ctr import measure
from jcxr.imaging.structures import with_unions

BEAM = ConeBeam(201, 40.2, Rotation.identity(), np.zeros(3))
MAGNIFICATION = 180 / 168  # Of the plane z = 0, on the detector.


def test_a_ball_casts_its_diameter_and_a_magnified_shadow():
    length = BEAM.chord(Ellipsoid((0, 0, 0), (5, 5, 5))).length
    assert length[100, 100] == pytest.approx(10, abs=1e-3)
    shadow_area = (length > 0).sum() * BEAM.pixel_size**2
    assert shadow_area == pytest.approx(np.pi * (5 * MAGNIFICATION) ** 2, rel=0.01)


def test_a_tube_keeps_its_volume():
    tube = Tube(np.array([[-5.0, 0, 0], [5, 0, 0]]), np.full(2, 0.8))
    volume = BEAM.thickness([tube]).sum() * (BEAM.pixel_size / MAGNIFICATION) ** 2
    assert volume == pytest.approx(10 * np.pi * 0.8**2, rel=0.02)


def test_overlaps_count_once_in_a_union():
    chords = [Chord(*np.array(ends, float)) for ends in ((1, 4), (3, 6), (2, 3), (0, 0), (8, 9))]
    assert union_length(chords) == 6


@pytest.mark.parametrize("seed", range(4))
def test_anatomy_is_plausible_and_the_truth_exact(seed):
    phantom = make_phantom(seed, size=128)
    masks = with_unions(phantom.masks)
    x = {name: np.argwhere(mask)[:, 1].mean() for name, mask in masks.items()}
    assert x["right_lung"] < x["heart"] < x["left_lung"]
    assert x["right_clavicle"] < x["left_clavicle"]
    assert (masks["clavicles"] & masks["lungs"]).any()
    assert not (masks["heart"] & masks["lungs"]).any()
    assert 0.33 < phantom.ctr == measure(masks).ctr < 0.7
    assert phantom.image[masks["lungs"]].mean() < phantom.image[masks["heart"]].mean() - 0.2
    bone = phantom.image - phantom.bone_free
    assert bone.min() > -0.01
    assert np.median(bone[masks["clavicles"]]) > 0.04


def test_lesions_brighten_their_own_mask_and_nothing_else():
    clean, diseased = (make_phantom(3, size=128, lesions=flag) for flag in (False, True))
    lesion = diseased.masks["lesion"]
    change = diseased.image - clean.image
    assert change[lesion].mean() > 0.02
    assert np.abs(change[~ndimage.binary_dilation(lesion, iterations=2)]).max() < 0.02


def test_a_seed_decides_the_chest():
    a, b, c = (make_phantom(seed, size=64).image for seed in (0, 0, 1))
    assert (a == b).all()
    assert np.abs(a - c).mean() > 0.02
