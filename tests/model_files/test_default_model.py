import jax
import numpy as np
import pytest

import jcxr
from benchmarks import forms, trust
from benchmarks.films import dice, read_split
from jcxr.data.phantoms.radiograph import make_phantom
from jcxr.imaging.contrast import stretch
from jcxr.model_files.locations import locate
from tests.support import summary_of


@pytest.fixture(scope="module")
def model():
    return jcxr.load("default")


@pytest.fixture(scope="module")
def phantom():
    return make_phantom(0, size=320)


def test_it_is_small_and_has_its_own_notice(model):
    assert model.structures == (
        *("left_lung", "right_lung", "heart"),
        *("left_clavicle", "right_clavicle", "lungs_with_heart"),
    )
    assert locate("default").stat().st_size <= 8_000_000
    assert "non-commercial" in locate("default").with_name("NOTICE").read_text()


def test_a_phantom_which_it_never_saw(model, phantom):
    result = model.predict(jcxr.Film(phantom.image))
    assert (result.flags, result.notes) == ((), ())
    assert result.ctr == pytest.approx(phantom.ctr, abs=0.03)
    # A phantom's heart includes the part behind the diaphragm.
    for name, least in (("left_lung", 0.95), ("right_lung", 0.95), ("heart", 0.8)):
        assert dice(result.masks[name], phantom.masks[name]) > least


@pytest.mark.parametrize("source", ["phantom", "real"])
def test_every_form_gives_the_same_masks(source, model, phantom, tmp_path, request):
    pixels = phantom.image
    if source == "real":
        pixels = jcxr.read(request.getfixturevalue("real_data") / "wingspan/images/W003.jpg").pixels
    film, path = np.rint(255 * stretch(pixels)).astype(np.uint8), tmp_path / "a.img"
    for kinds, ignored, least, most in (
        (forms.EXACT, "", 0.99, 0.005),
        (forms.ALTERED, "clavicle", 0.97, 0.01),
        (forms.ALTERED, "", 0.93, 0.01),  # A clavicle is thin, so one pixel costs it more.
    ):
        results = forms.compare(model, film, path, kinds, ignored)
        assert [each for each in results if each[1] < least or each[2] > most] == []


@pytest.mark.parametrize(
    ("turns", "advice"), [(1, "turn clockwise"), (2, "upside down"), (3, "anticlockwise")]
)
def test_a_turned_film_is_flagged_and_its_masks_lie_on_it(turns, advice, model, phantom):
    upright, turned = (
        model.predict(jcxr.Film(np.rot90(phantom.image[:, 10:], k))) for k in (0, turns)
    )
    assert turned.ctr is None
    assert advice in turned.flags[0]
    assert dice(turned.masks["heart"], np.rot90(upright.masks["heart"], turns)) > 0.99


def test_other_pictures_are_flagged(model):
    for kind, pictures in trust.other_pictures(count=2).items():
        for pixels in pictures[:3]:
            result = model.predict(jcxr.Film(stretch(pixels)))
            assert (len(result.flags), result.ctr) == (1, None), kind


def test_no_size_of_film_compiles_anything(model, phantom, caplog):
    model.predict(jcxr.Film(phantom.image))
    with jax.log_compiles():
        for rows, columns in ((1, 3), (2, 1), (1, 17)):
            assert model.predict(jcxr.Film(phantom.image.repeat(rows, 0).repeat(columns, 1))).ctr
    assert not [record for record in caplog.records if "ompil" in record.getMessage()]


def test_real_dicoms_and_ordinary_films_are_not_flagged(model, real_data):
    films = [jcxr.read(path) for path in (real_data / "dicom").iterdir()]
    films += [film for film, _ in read_split(real_data / "montgomery", "test")]
    assert [film.source for film in films if not 0.3 < (model.predict(film).ctr or 0) < 0.7] == []


def test_the_figures_of_the_model_card(real_data, tmp_path, jcxr_cli):
    assert jcxr_cli("evaluate", "--data", real_data / "wingspan", "--out", tmp_path).status == 0
    summary = summary_of(tmp_path)
    assert summary["structures"]["lungs"]["dice"]["mean"] == pytest.approx(0.9649, abs=3e-4)
    assert summary["structures"]["heart"]["dice"]["mean"] == pytest.approx(0.9410, abs=3e-4)
    assert summary["ctr"]["absolute_error"]["mean"] == pytest.approx(0.0149, abs=3e-4)
