import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from skimage.morphology import convex_hull_image

import jcxr
from benchmarks.unsupervised import plain
from jcxr.data.case import load_case
from jcxr.data.folder import load_datasets
from jcxr.data.phantoms.radiograph import make_phantom
from jcxr.imaging import geometry, histograms, morphology, outlines
from jcxr.methods.unsupervised import basins, paper, rules
from jcxr.model_files.locations import UNSUPERVISED
from tests.support import QUICK, box, picture, rows_of, save, summary_of


@pytest.fixture(scope="module")
def phantom():
    return make_phantom(3)


def jaccard(a, b):
    return (a & b).sum() / (a | b).sum()


def test_two_passes_give_what_a_kernel_for_each_angle_gives():
    image = np.random.default_rng(0).random((64, 64), np.float32)
    for degrees, ours in zip(paper.DEGREES, paper.responses(image), strict=True):
        np.testing.assert_allclose(ours, plain.response(image, degrees), atol=0.01)


def test_an_edge_of_the_whole_range_responds_in_twelve_bits():
    at_0, *_, at_180 = paper.responses(np.float32(box(0, 64, 0, 32, (64, 64))))
    assert (at_0.max(), at_180.min()) == pytest.approx((4095, -4095), rel=0.01)


@given(st.integers(0, 99), st.sampled_from([4, 8]))
def test_the_histogram_gives_what_clustering_every_pixel_gives(seed, clusters):
    levels = picture(seed).astype(int) * 16 + np.random.default_rng(seed).integers(
        16, size=(32, 32)
    )
    centres, memberships = plain.fuzzy_c_means(levels, clusters)
    ours = histograms.fuzzy_c_means(np.bincount(levels.ravel()), clusters)
    np.testing.assert_allclose(ours, centres, rtol=1e-9)
    np.testing.assert_array_equal(
        histograms.fuzzy_clusters(levels, clusters), memberships.argmax(0)
    )


def test_the_threshold_is_the_last_peak_of_middling_height():
    counts = np.ones(100, int)
    counts[[10, 30, 40, 50, 60, 70]] = 20, 200, 15, 30, 50, 8  # The mean is 4.17.
    values = np.repeat(np.arange(100.0) - 30, counts)
    assert histograms.last_peak(values) == plain.threshold(values) == 20
    assert histograms.last_peak(np.zeros(9)) is None


@pytest.mark.parametrize(
    ("piece", "kept"),
    [
        ((20, 70, 12, 16), True),  # A chest wall.
        ((80, 92, 10, 40), True),  # A diaphragm.
        ((0, 70, 12, 16), False),  # On the border.
        ((40, 46, 40, 46), False),  # Small.
        ((10, 16, 10, 40), False),  # A clavicle.
        ((30, 70, 3, 12), False),  # A shadow at the side.
        ((40, 95, 3, 20), False),  # The body's edge.
    ],
)
def test_the_rules_hold_on_either_side(piece, kept):
    mask = box(*piece, (100, 100))
    assert [rules.remove_components(m, rules.is_noise).any() for m in (mask, mask[:, ::-1])] == [
        kept,
        kept,
    ]


@given(st.integers(0, 99), st.integers(0, 7))
def test_quick_morphology_equals_the_libraries(seed, reach):
    mask, square = picture(seed) > 150, plain.square(reach)
    assert (morphology.dilate(mask, reach) == ndimage.binary_dilation(mask, square)).all()
    far = ndimage.binary_closing(np.pad(mask, 9), square)[9:-9, 9:-9]
    assert (morphology.binary_closing(mask, reach) == far).all()
    assert (morphology.fill_holes(~mask) == ndimage.binary_fill_holes(~mask)).all()
    ours, theirs = outlines.convex_hull(mask), convex_hull_image(mask)
    assert (ours >= mask).all()
    assert jaccard(ours, theirs) > 0.9


def test_the_best_ring_passes_by_a_stronger_edge_that_is_out_of_its_way():
    gains = np.zeros((40, 21))
    gains[:, 3], gains[17, 20] = 1, 5
    assert basins.best_closed_path(gains).tolist() == [3] * 40


@pytest.mark.parametrize("name", UNSUPERVISED)
def test_lungs_are_found_at_any_size_and_in_a_negative(name, phantom):
    model = jcxr.load(name)
    usual = model.predict(jcxr.Film(phantom.image))
    assert usual.flags == ()
    for side in ("left_lung", "right_lung"):
        assert jaccard(usual.masks[side], phantom.masks[side]) > (
            0.7 if name == "unsupervised" else 0.5
        )
    large = model.predict(jcxr.Film(1 - geometry.resize(phantom.image, (1200, 900))))
    assert large.notes == ("The film is a negative, and was inverted.",)
    small = geometry.coverage(large.masks["lungs"], phantom.image.shape) > 127
    assert jaccard(small, usual.masks["lungs"]) > 0.9


@pytest.mark.parametrize("name", UNSUPERVISED)
def test_what_is_no_chest_is_flagged_with_its_stage(name, phantom):
    rng, model = np.random.default_rng(0), jcxr.load(name)
    pictures = [
        np.zeros((64, 64)),
        np.eye(64),
        np.eye(300),
        rng.random((300, 300)),
        phantom.image.T,
    ]
    pictures += [np.indices((99, 99))[0] / 99, box(9, 10, 9, 10, (64, 64)), rng.random((64, 5000))]
    pictures += [phantom.image[::-1], *(picture(seed, (128, 128)) / 255 for seed in range(6))]
    flags = [model.predict(jcxr.Film(np.float32(each))).flags for each in pictures]
    assert [n for n, flag in enumerate(flags) if not "".join(flag).startswith("The stage")] == []
    for tiny in (np.eye(2), rng.random((1, 500)), phantom.image[::8, ::8]):
        assert "too small" in model.predict(jcxr.Film(np.float32(tiny))).flags[0]


@pytest.mark.parametrize(("name", "least"), [("montgomery", 0.87), ("wingspan", 0.83)])
def test_real_lungs(name, least, real_data):
    model = jcxr.load("unsupervised")
    cases = [case for case in load_datasets([real_data / name]) if case.split == "test"]
    films = map(load_case, cases)
    assert np.mean([jaccard(model.predict(f).masks["lungs"], m["lungs"]) for f, m in films]) > least


def test_its_masks_can_be_trained_on_and_it_can_be_a_lung_model(tmp_path, jcxr_cli):
    data = tmp_path / "data"
    for seed in range(8):
        save(data / f"images/p{seed}.png", np.uint8(255 * make_phantom(seed, size=128).image))
    save(data / "images/ramp.png", np.uint8(np.indices((99, 99))[0]))
    out = tmp_path / "out"
    flags = "--model=unsupervised", "--stages", "--out", out
    assert jcxr_cli("predict", data / "images", *flags).status == 0
    assert [row["id"] for row in rows_of(out / "results.csv") if row["status"] == "ok"]
    assert not (out / "masks/lungs/ramp.png").exists()  # Or it would be taught as having none.
    assert Image.open(out / "stages/p0.png").size == (3 * 260, 2 * 282)
    shutil.copytree(out / "masks", data / "masks")
    flags = *QUICK[:-1], "--config.train.steps=10", "--config.lung_model=unsupervised"
    flags += "--config.data.steps=R", "--data", data, "--workdir", tmp_path / "run"
    assert jcxr_cli("train", *flags).status == 0
    assert "lungs" in summary_of(tmp_path / "run")["structures"]


def test_evaluate_study_and_export_take_it(phantoms, tmp_path, jcxr_cli):
    assert jcxr_cli("export", "otsu", tmp_path / "m.safetensors").status == 0
    flags = "--data", phantoms, "--out"
    model = f"--model={tmp_path / 'm.safetensors'}"
    assert jcxr_cli("evaluate", model, *flags, tmp_path / "e").status == 0
    assert jcxr_cli("study", "--model", "otsu", "unsupervised", *flags, tmp_path / "s").status == 0
    rows = rows_of(tmp_path / "s/table.csv")
    first = next(row for row in rows if (row["structure"], row["metric"]) == ("lungs", "dice"))
    dice = summary_of(tmp_path / "e")["structures"]["lungs"]["dice"]["mean"]
    assert float(first["mean"]) == pytest.approx(dice, abs=1e-5)
    for words in (("export", "fcm", tmp_path / "m.onnx"), ("train", *QUICK, "--init=fcm")):
        assert "has no network" in jcxr_cli(*words).err
