import json

import numpy as np
import pytest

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
        (via(a=[]), "it lacks 'categories'"),
        ([], "cannot be read as COCO"),
    ],
)
def test_coco_that_cannot_be_right(content, message, annotate, imported):
    annotate(content)
    assert message in imported("coco", status=2).err
