import json

import numpy as np
import pytest
from pycocotools import mask as coco_masks

from benchmarks.films import dice
from jcxr.io.masks import read_mask
from tests.support import box, chest, picture, save

HEART, NOTHING = chest()["heart"].tolist(), box(0, 0, 0, 0).tolist()
POLYGON = {"name": "polygon", "all_points_x": [12, 22, 22, 12], "all_points_y": [14, 14, 26, 26]}
RECT = {"name": "rect", "x": 12, "y": 14, "width": 10, "height": 12}


@pytest.fixture
def annotate(tmp_path):
    for seed, name in enumerate("abc"):
        save(tmp_path / f"source/images/{name}.png", picture(seed))
    return lambda content: (tmp_path / "source/x.json").write_text(json.dumps(content), "utf-8-sig")


def via(**films):
    return {
        f"{name}.png123": {
            "filename": f"{name}.png",
            "regions": [{"shape_attributes": s, "region_attributes": a} for s, a in regions],
        }
        for name, regions in films.items()
    }


@pytest.mark.parametrize(
    "named",
    [
        lambda name: {"label": name, "image_quality": {"good": True}},
        lambda name: {"what": {name: True}},
        lambda name: {name: "good"},
    ],
)
def test_via_labels_in_each_style(named, annotate, imported):
    films = via(a=[(POLYGON, named("Heart"))], b=[(RECT, named("Big cavity"))])
    annotate({"_via_img_metadata": films})
    expected = {"heart/a": HEART, "big_cavity/a": NOTHING, "big_cavity/b": HEART}
    assert imported("via").masks == expected
    renamed = imported("via", "--labels", "heart=background,*=lesion", source="source/x.json")
    assert renamed.masks == {"lesion/a": NOTHING, "lesion/b": HEART}


def test_via_shapes_and_regions_without_labels(annotate, imported):
    ellipse = {"name": "ellipse", "cx": 16, "cy": 16, "rx": 12, "ry": 4, "theta": np.pi / 2}
    circle, point = (
        {"name": "circle", "cx": 16, "cy": 16, "r": 10},
        {"name": "point", "cx": 1, "cy": 1},
    )
    annotate(via(a=[(ellipse, {})], b=[(circle, {}), (point, {})], gone=[]))
    assert "--labels '*=STRUCTURE'" in imported("via", status=2).err
    result = imported("via", "--labels", "*=lesion", status=1)
    assert "no film gone.png" in result.err
    assert result.masks["lesion/b"][1][1]
    y, x = np.indices((32, 32)) - 15.5
    assert dice(np.array(result.masks["lesion/a"]), (x / 4) ** 2 + (y / 12) ** 2 < 1) > 0.97
    assert dice(np.array(result.masks["lesion/b"]), x**2 + y**2 < 100) > 0.97


def test_yangs_outlines_give_the_published_masks(real_data, tmp_path, jcxr_cli):
    source = real_data / "shenzhen"
    assert jcxr_cli("import", "via", source, tmp_path / "set", "--labels", "*=lesion").status == 0
    paths = list((tmp_path / "set/masks/lesion").iterdir())
    scores = [
        dice(read_mask(str(p)), read_mask(str(source / "masks/lesion" / p.name))) for p in paths
    ]
    assert len(scores) == 272
    assert np.mean(scores) > 0.99


def test_via_points_and_lines_are_drawn_and_reported(annotate, imported):
    point = {"name": "point", "cx": [5.5], "cy": [7.9]}
    line = {"name": "polyline", "all_points_x": [3.2, 9.7], "all_points_y": [4.5, 4.5]}
    edge = {"name": "point", "cx": 32, "cy": 32}
    annotate(via(a=[(point, {})], b=[(line, {})], c=[(edge, {})]))
    result = imported("via", "--labels", "*=lesion")
    expected = {"a": box(7, 8, 5, 6), "b": box(4, 5, 3, 10), "c": box(31, 32, 31, 32)}
    assert result.masks == {f"lesion/{name}": mask.tolist() for name, mask in expected.items()}
    assert "b.png: its points and lines (1) are drawn" in result.out


def test_a_stray_point_does_not_widen_an_organ(annotate, imported):
    inside, outside = ({"name": "point", "cx": x, "cy": 20} for x in (15, 30))
    annotate(via(a=[(RECT, {}), (inside, {})], b=[(RECT, {}), (outside, {})]))
    result = imported("via", "--labels", "*=heart", status=1)
    assert result.masks == {"heart/a": HEART}
    assert "b.png: Its heart is marked by a point or a line" in result.err


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        (POLYGON | {"all_points_y": [14, 14, 26]}, "4 values of x, and 3 of y"),
        (POLYGON | {"all_points_x": [], "all_points_y": []}, "no points"),
        (RECT | {"x": 40}, "wholly outside"),
        (RECT | {"x": None}, "not a number"),
        ({"name": "spline"}, "unknown shape spline"),
    ],
)
def test_a_via_region_that_cannot_be_drawn_refuses_its_film(shape, message, annotate, imported):
    annotate(via(a=[(RECT, {})], b=[(RECT, {}), (shape, {})]))
    result = imported("via", "--labels", "*=lesion", status=1)
    assert result.masks == {"lesion/a": HEART}
    assert message in result.err


def coco(*segmentations, width=32):
    names = ["C:\\export\\a.PNG", "images/b.png", "c.png"]
    return {
        "images": [
            {"id": i, "file_name": n, "width": width, "height": 32} for i, n in enumerate(names)
        ],
        "categories": [{"id": 7, "name": "../Heart"}],
        "annotations": [
            {"image_id": i, "category_id": 7, "segmentation": s}
            for i, s in enumerate(segmentations)
        ],
    }


def test_coco_polygons_and_run_lengths(annotate, imported):
    runs = [12 * 32 + 14, *[12, 20] * 9, 12, 6 + 10 * 32]
    packed = {"size": [32, 32], "counts": "^<<d000000000000000000b9"}
    annotate(coco([[12, 14, 22, 14, 22, 26, 12, 26]], {"size": [32, 32], "counts": runs}, packed))
    assert imported("coco").masks == {f"heart/{name}": HEART for name in "abc"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (coco([[1, 1, 9, 1, 9, 9]], width=64), "annotated at 64x32"),
        (coco([]), "box and no outline"),
        (coco([[1, 1, 9e9, 1, 9, 9]]), "far outside"),
        (coco({"size": [32, 32], "counts": [5, 99999]}), "cannot be read as COCO"),
        (coco({"size": [32, 32], "counts": [100, 50]}), "cover 150 pixels, and should cover 1,024"),
        (coco({"size": [32, 32], "counts": [-5, 5, 1024]}), "negative"),
        (coco({"size": [32, 32], "counts": [0.5, 1023.5]}), "not a whole number"),
        (coco({"size": [32, 32], "counts": "zzz~~~"}), "damaged"),
        (coco({"size": [32, 32], "counts": "^<<d0"}), "should cover 1,024"),
        (coco({"size": [16, 64], "counts": [0, 1024]}), "not of their picture's size"),
        (coco([[0.2, 0.2, 0.6, 0.2, 0.6, 0.6]]), "fractions of the picture"),
        (coco([[1, 1, 9, 1, 9, 9, 7]]), "7 numbers are not pairs"),
        (coco([[1, 1, 9, 1, 9, float("nan")]]), "not a number"),
        (coco([[1, 1, 9, 1, 9, 10**400]]), "cannot be read as COCO"),
        (coco([[12, 14, 10, 12]]), "encloses no pixel"),
        (coco([[2, 2, 5, 5, 9, 9]]), "encloses no pixel"),
        (coco([[40, 40, 50, 40, 50, 50]]), "wholly outside"),
        (via(a=[]), "it lacks 'categories'"),
        ([], "cannot be read as COCO"),
    ],
)
def test_coco_that_cannot_be_right(content, message, annotate, imported):
    annotate(content)
    assert message in imported("coco", status=2).err


CORNERS = [[12, 14], [22, 14], [22, 26], [12, 26]]
FLAT = [value for corner in CORNERS for value in corner]


@pytest.mark.parametrize(
    "segmentation",
    [
        [CORNERS],
        CORNERS,
        FLAT,
        [[12, 14, 22, 14, 22, 20, 12, 20], [12, 18, 22, 18, 22, 26, 12, 26]],
    ],
    ids=["pairs", "bare pairs", "bare numbers", "overlapping parts"],
)
def test_coco_outlines_in_each_nesting(segmentation, annotate, imported):
    annotate(coco(segmentation))
    assert imported("coco").masks == {"heart/a": HEART}


def test_compressed_run_lengths_agree_with_pycocotools(annotate, imported):
    mask = (picture(5) > 140) & box(2, 30, 2, 30) & ~box(10, 14, 10, 14)
    counts = coco_masks.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
    annotate(coco({"size": [32, 32], "counts": counts}))
    assert imported("coco", "--labels", "*=lesion").masks["lesion/a"] == mask.tolist()


@pytest.mark.parametrize(
    ("change", "message", "kept"),
    [
        (lambda c: c["annotations"][1].update(image_id=9), "image 9, which it does not", "ac"),
        (lambda c: c["annotations"][1].update(category_id=8), "category 8 is not listed", "ac"),
        (lambda c: c["images"][1].update(id=0), "several images have the id 0", "c"),
    ],
)
def test_coco_ids_that_lead_nowhere_or_to_two_places(change, message, kept, annotate, imported):
    content = coco([FLAT], [FLAT], [FLAT])
    change(content)
    annotate(content)
    result = imported("coco", status=1)
    assert message in result.err
    assert result.masks == {f"heart/{name}": HEART for name in kept}


def test_coco_ids_may_be_text_or_floats(annotate, imported):
    content = coco([FLAT], [FLAT])
    content["annotations"][0].update(image_id="0", category_id=7.0)
    annotate(content)
    assert imported("coco").masks == {"heart/a": HEART, "heart/b": HEART}


@pytest.mark.parametrize("layout", ["via", "coco", "labelme"])
@pytest.mark.parametrize(
    ("text", "message"),
    [("[" * 200_000, "nested too deeply"), ('{"a": {}, "a": {}}', "the key 'a' twice")],
    ids=["deep", "repeated key"],
)
def test_json_that_cannot_be_read_whole(layout, text, message, annotate, imported, tmp_path):
    (tmp_path / "source/x.json").write_text(text)
    assert message in imported(layout, status=2).err
