import json

import pytest

from jcxr.io.masks import read_mask
from tests.support import box, picture, rows_of, save


def region(label, left):
    shape = {"name": "rect", "x": left, "y": 0, "width": 4, "height": 8}
    return {"shape_attributes": shape, "region_attributes": {label: "good"}}


def test_outlines_become_three_structures_and_normal_films_are_free_of_them(tmp_path, jcxr_cli):
    names = ["CHNCXR_0001_0", "CHNCXR_0400_1", "CHNCXR_0401_1"]
    for seed, name in enumerate(names):
        save(tmp_path / f"in/images/{name}.png", picture(seed))
    labels = "Small_Infiltrate_(non-linear)", "Severe_Infiltrate_(Consolidation)", "Cavity"
    regions = [region(label, 8 * n) for n, label in enumerate(labels)]
    outlines = {"x": {"filename": f"{names[1]}.png", "regions": regions}}
    (tmp_path / "in/lesions.json").write_text(json.dumps(outlines))
    table = "".join(f"{n},{s}\n" for n, s in zip(names, ("train", "test", "val"), strict=True))
    (tmp_path / "in/cases.csv").write_text(f"id,split\n{table}")
    out = tmp_path / "out"
    assert jcxr_cli("import", "yang", tmp_path / "in", out).status == 0
    wanted = {"infiltration": box(0, 8, 0, 4), "opacity": box(0, 8, 8, 12)}
    wanted["lesion"] = wanted["infiltration"] | wanted["opacity"] | box(0, 8, 16, 20)
    for structure, mask in wanted.items():
        folder = out / "masks" / structure
        assert sorted(path.stem for path in folder.iterdir()) == names[:2]
        assert not read_mask(folder / f"{names[0]}.png").any()
        assert (read_mask(folder / f"{names[1]}.png") == mask).all()
    assert [row["split"] for row in rows_of(out / "cases.csv")] == ["train", "test", "val"]


def test_shenzhens_own_lesion_masks_come_out_again(real_data, tmp_path, jcxr_cli):
    assert jcxr_cli("import", "yang", real_data / "shenzhen", tmp_path / "out").status == 0
    pairs = [
        (read_mask(path), read_mask(real_data / "shenzhen/masks/lesion" / path.name))
        for path in sorted((tmp_path / "out/masks/lesion").iterdir())[::8]
    ]
    assert sum((a & b).sum() for a, b in pairs) > 0.93 * sum((a | b).sum() for a, b in pairs)


@pytest.mark.parametrize("all_in_one", [True, False])
def test_nlms_own_download(all_in_one, imported, tmp_path):
    names = ["CHNCXR_0400_1", "CHNCXR_0401_1"]
    for folder, left in (("Annotations", 8), ("Annotations-2", 20)):
        root = tmp_path / "source" / folder / "Annotations_json"
        (root / "SeparateFiles").mkdir(parents=True)
        entries = {
            f"{name}.png123": {"filename": f"{name}.png", "regions": [region("Cavity", left)]}
            for name in names
        }
        for name, (key, entry) in zip(names, entries.items(), strict=True):
            (root / f"SeparateFiles/{name}.json").write_text(json.dumps({key: entry}))
            save(root.parent / f"masks/{name}_Cavity_1.png", box(0, 8, left, left + 4))
        if all_in_one:
            (root / "Annotations_AllinOne_json.json").write_text(json.dumps(entries))
    for seed, name in enumerate(names):
        save(tmp_path / f"source/CXR_png/{name}.png", picture(seed))
    result = imported("yang")
    assert [result.masks[f"lesion/{name}"] for name in names] == 2 * [box(0, 8, 8, 12).tolist()]
    assert "Annotations-2 are not read" in result.out
