import base64
import io
import json

import numpy as np
import pytest
from PIL import Image

import jcxr
from benchmarks.films import dice
from tests.support import box, picture, save

SHAPE = 32, 40
NOTHING = box(0, 0, 0, 0, SHAPE)


def encoded(array, kind="PNG"):
    file = io.BytesIO()
    Image.fromarray(array).save(file, kind)
    return base64.b64encode(file.getvalue()).decode()


def shape(kind, *points, label="nodule", **fields):
    return {"label": label, "shape_type": kind, "points": points, "group_id": None, **fields}


SQUARE = shape("rectangle", [22, 26], [12, 14])


@pytest.fixture
def annotate(tmp_path):
    for seed, name in enumerate("ab"):
        save(tmp_path / f"source/films/{name}.png", picture(seed, SHAPE))
    (tmp_path / "source/drawn").mkdir()

    def write(name, *shapes, **fields):
        content = {"version": "5.5.0", "flags": {}, "shapes": shapes, "imageData": None}
        content |= {"imagePath": f"..\\films\\{name}.png", "imageHeight": 32, "imageWidth": 40}
        (tmp_path / f"source/drawn/{name}.json").write_text(json.dumps(content | fields))

    return write


@pytest.mark.parametrize(
    ("drawn", "spans"),
    [
        (SQUARE, [(14, 26, 12, 22)]),
        (shape("polygon", [12, 14], [22, 14], [22, 26], [12, 26]), [(14, 26, 12, 22)]),
        (shape("rectangle", [12, 14], [22, 14], [22, 26], [12, 26]), [(14, 26, 12, 22)]),
        (shape("point", [35.5, 3.2]), [(3, 4, 35, 36)]),
        (shape("line", [2, 5], [8, 5]), [(5, 6, 2, 9)]),
        (shape("linestrip", [2, 5], [8, 5], [8, 9]), [(5, 6, 2, 9), (5, 10, 8, 9)]),
        (
            shape("mask", [30, 4], [34, 6], mask=encoded(np.uint8(box(0, 2, 1, 5, (3, 5))))),
            [(4, 6, 31, 35)],
        ),
    ],
)
def test_each_shape(drawn, spans, annotate, imported):
    annotate("a", drawn)
    annotate("b")
    expected = np.any([box(*span, SHAPE) for span in spans], 0)
    assert imported("labelme").masks == {
        "nodule/a": expected.tolist(),
        "nodule/b": NOTHING.tolist(),
    }


def test_a_circle_is_its_centre_and_a_point_on_it(annotate, imported):
    annotate("a", shape("circle", [20, 16], [26, 24]))
    y, x = np.indices(SHAPE) + 0.5
    mask = np.array(imported("labelme", source="source/drawn").masks["nodule/a"])
    assert dice(mask, np.hypot(x - 20, y - 16) < 10) > 0.98


def test_background_cuts_a_hole_in_what_was_drawn_before(annotate, imported):
    hole = shape("rectangle", [14, 16], [20, 24], label="_background_")
    annotate("a", SQUARE, hole, shape("rectangle", [16, 18], [18, 20]))
    expected = box(14, 26, 12, 22, SHAPE) & ~box(16, 24, 14, 20, SHAPE) | box(18, 20, 16, 18, SHAPE)
    assert imported("labelme", "--labels", "*=lesion").masks == {"lesion/a": expected.tolist()}


def test_a_flag_without_a_shape_leaves_the_film_unlabelled(annotate, imported):
    annotate("a", SQUARE)
    annotate("b", flags={"nodule": True, "blurred": False})
    result = imported("labelme")
    assert list(result.masks) == ["nodule/a"]
    assert "flags mark no pixels (nodule)" in result.out


def test_the_embedded_picture_stands_in_for_a_lost_film(annotate, imported):
    annotate("lost", SQUARE, imageData=encoded(picture(7, SHAPE)))
    result = imported("labelme", source="source/drawn/lost.json")
    assert result.masks == {"nodule/lost": box(14, 26, 12, 22, SHAPE).tolist()}
    pixels = jcxr.read(result.folder / "images/lost.png").pixels
    np.testing.assert_allclose(pixels, picture(7, SHAPE) / 255, atol=1e-6)


@pytest.mark.parametrize(
    ("drawn", "fields", "message"),
    [
        (SQUARE, {"imageData": encoded(picture(7, SHAPE))}, "drawn on another picture"),
        (SQUARE, {"imageData": "AAAA"}, "damaged"),
        (SQUARE, {"imageWidth": 80}, "annotated at 80x32"),
        (SQUARE, {"imagePath": "D:\\scans\\c.png"}, "There is no film"),
        (shape("cuboid", [2, 2], [9, 9]), {}, "a cuboid of 2 points"),
        (shape("mask", [2, 2], [9, 9], mask=encoded(picture(0))), {}, "size of its box"),
        (shape("rectangle", [2, 2], [30, 30], label="background"), {}, "hides all of its nodule"),
    ],
)
def test_a_file_that_cannot_be_right_refuses_its_film(drawn, fields, message, annotate, imported):
    annotate("a", SQUARE, imageData=encoded(picture(0, SHAPE), "JPEG"))
    annotate("b", SQUARE, drawn, **fields)
    result = imported("labelme", status=1)
    assert list(result.masks) == ["nodule/a"]
    assert message in result.err
