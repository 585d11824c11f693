import numpy as np
import pytest

from benchmarks.films import dice
from tests.support import box, picture, save

SHAPE = 32, 40
BOX = '<box label="nodule" xtl="12.00" ytl="14.00" xbr="22.00" ybr="26.00" z_order="0"/>'


@pytest.fixture
def annotate(tmp_path):
    def write(**films):
        images = ""
        for seed, (name, shapes) in enumerate(films.items()):
            save(tmp_path / f"source/images/Train/{name}.png", picture(seed, SHAPE))
            save(tmp_path / f"source/images/Test/{name}.png", picture(seed + 9, SHAPE))
            images += (
                f'<image name="{name}.png" subset="Train" width="40" height="32">{shapes}</image>'
            )
        text = f"<annotations><version>1.1</version><meta/>{images}</annotations>"
        (tmp_path / "source/annotations.xml").write_text(text)

    return write


@pytest.mark.parametrize(
    ("element", "spans"),
    [
        (BOX, [(14, 26, 12, 22)]),
        (BOX.replace("z_order", 'rotation="90" z_order'), [(15, 25, 11, 23)]),
        ('<polygon label="nodule" points="12,14;22,14;22,26;12,26"/>', [(14, 26, 12, 22)]),
        ('<polyline label="nodule" points="2,5;8,5;8,9"/>', [(5, 6, 2, 9), (5, 10, 8, 9)]),
        ('<points label="nodule" points="2.5,5.5;8,9"/>', [(5, 6, 2, 3), (9, 10, 8, 9)]),
        (
            '<mask label="nodule" rle="1, 3, 2" left="30" top="4" width="3" height="2"/>',
            [(4, 5, 31, 33), (5, 6, 30, 31)],
        ),
    ],
)
def test_each_shape(element, spans, annotate, imported):
    annotate(a=element, b="")
    expected = np.any([box(*span, SHAPE) for span in spans], 0)
    masks = imported("cvat").masks
    assert masks == {"nodule/Train/a": expected.tolist(), "nodule/Train/b": (expected & 0).tolist()}


def test_an_ellipse_turns_clockwise(annotate, imported):
    annotate(a='<ellipse label="nodule" cx="20" cy="16" rx="14" ry="5" rotation="45"/>')
    y, x = np.indices(SHAPE) + 0.5 - np.reshape([16, 20], (2, 1, 1))
    expected = (x + y) ** 2 / 2 / 14**2 + (y - x) ** 2 / 2 / 5**2 < 1
    assert dice(np.array(imported("cvat").masks["nodule/Train/a"]), expected) > 0.96


def test_background_hides_only_what_is_behind_it(annotate, imported):
    hole = '<box label="background" xtl="14" ytl="16" xbr="18" ybr="20" z_order="{}"/>'
    annotate(a=hole.format(1) + BOX, b=BOX + hole.format(-1))
    whole, masks = box(14, 26, 12, 22, SHAPE), imported("cvat").masks
    assert masks["nodule/Train/a"] == (whole & ~box(16, 20, 14, 18, SHAPE)).tolist()
    assert masks["nodule/Train/b"] == whole.tolist()


def test_a_tag_without_a_shape_leaves_the_film_unlabelled(annotate, imported):
    annotate(a=BOX, b='<tag label="nodule"/>', c='<tag label="normal"/>')
    result = imported("cvat")
    assert sorted(result.masks) == ["nodule/Train/a", "nodule/Train/c"]
    assert "tags mark no pixels (nodule)" in result.out


@pytest.mark.parametrize(
    ("element", "message"),
    [
        ('<mask label="x" rle="1, 3" left="3" top="4" width="3" height="2"/>', "should cover 6"),
        ('<mask label="x" rle="0" left="0" top="0" width="99999" height="99999"/>', "99999x99999"),
        ('<polygon label="x" points="1,2;3"/>', "not a list of numbers"),
        ('<skeleton label="x"/>', "skeleton, which is no region"),
    ],
)
def test_a_shape_that_cannot_be_drawn_refuses_its_film(element, message, annotate, imported):
    annotate(a=BOX, b=BOX + element)
    result = imported("cvat", status=1)
    assert message in result.err
    assert not any(name.endswith("/b") for name in result.masks)


@pytest.mark.parametrize(
    ("text", "message"),
    [("<annotations><track/></annotations>", "CVAT for images 1.1"), ("PK", "is not XML")],
)
def test_other_formats_are_refused(text, message, annotate, imported, tmp_path):
    annotate(a=BOX)
    (tmp_path / "source/annotations.xml").write_text(text)
    assert message in imported("cvat", status=2).err
