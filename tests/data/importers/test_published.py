import numpy as np

import jcxr
from benchmarks.forms import write_dicom
from tests.support import box, chest, picture, rows_of, save

CHEST = chest()


def test_jsrt_with_scr(imported, tmp_path):
    (tmp_path / "source/All247images").mkdir(parents=True)
    masks = CHEST | {"left_clavicle": box(3, 5, 18, 26), "right_clavicle": box(3, 5, 6, 14)}
    for seed, (name, fold) in enumerate([("JPCLN001", 1), ("JPCNN002", 2)]):
        bright = picture(seed).repeat(64, 0).repeat(64, 1).astype(np.uint16) * 16
        bright[0, 0] = 4095 - 0x0800  # As a DICOM with no preamble starts.
        (4095 - bright).astype(">u2").tofile(tmp_path / f"source/All247images/{name}.IMG")
        for structure, mask in masks.items():
            path = (
                tmp_path
                / f"source/scratch/fold{fold}/masks/{structure.replace('_', ' ')}/{name}.gif"
            )
            save(path, 255 * mask.repeat(32, 0).repeat(32, 1).astype(np.uint8))
    result = imported("jsrt", "--test-fold", 1)
    rows = [
        (r["id"], r["fold"], r["split"], r["finding"]) for r in rows_of(result.folder / "cases.csv")
    ]
    assert rows == [("JPCLN001", "1", "test", "nodule"), ("JPCNN002", "2", "train", "normal")]
    assert len(result.masks) == 10
    assert (
        np.array(result.masks["left_clavicle/JPCNN002"])[9::64, 9::64] == masks["left_clavicle"]
    ).all()
    film = jcxr.read(result.folder / "images/JPCNN002.IMG")
    np.testing.assert_allclose(film.pixels[9::64, 9::64], picture(1) / 255, atol=1e-6)
    assert (film.spacing_mm, film.view) == ((0.175, 0.175), "PA")


def test_montgomerys_sides_are_told_by_their_places(imported, tmp_path):
    root = tmp_path / "source/MontgomerySet"
    for seed, sides in enumerate([("right_lung", "left_lung"), ("left_lung", "right_lung")]):
        save(root / f"CXR_png/MCUCXR_000{seed}_{seed}.png", picture(seed))
        for folder, side in zip(("leftMask", "rightMask"), sides, strict=True):
            save(root / f"ManualMask/{folder}/MCUCXR_000{seed}_{seed}.png", CHEST[side])
    result = imported("montgomery")
    for name in ("MCUCXR_0000_0", "MCUCXR_0001_1"):
        assert result.masks[f"left_lung/{name}"] == CHEST["left_lung"].tolist()
    assert [row["finding"] for row in rows_of(result.folder / "cases.csv")] == [
        "normal",
        "tuberculosis",
    ]


def test_shenzhen_with_its_masks_from_another_download(imported, tmp_path):
    for seed in range(3):
        save(tmp_path / f"films/CXR_png/CHNCXR_000{seed}_0.png", picture(seed))
    save(tmp_path / "films/Annotations/masks/CHNCXR_0001_0_Cavity_1.png", CHEST["heart"])
    for name, mask in (
        ("0000", CHEST["left_lung"]),
        ("0002", CHEST["heart"][:20]),
        ("0009", CHEST["heart"]),
    ):
        save(tmp_path / f"source/mask/CHNCXR_{name}_0_mask.png", mask)
    result = imported("shenzhen", "--images", tmp_path / "films", status=1)
    assert result.masks == {"lungs/CHNCXR_0000_0": CHEST["left_lung"].tolist()}
    assert len(list((result.folder / "images").iterdir())) == 2
    assert "proportions" in result.err
    assert "0009_0_mask.png has no film" in result.err


def test_wingspan(imported, tmp_path):
    for seed, name in enumerate(("1.2.3", "b")):
        save(tmp_path / f"source/wingspan/png/{name}.png", picture(seed))
        for structure, mask in CHEST.items():
            save(tmp_path / f"source/wingspan/mask/{structure}/{name}.png", mask)
    save(tmp_path / "source/jsrt/png/JPCLN001.png", picture(9))
    (tmp_path / "source/ctr_ground_truth.csv").write_text("id,ctr\n1.2.3.png,0.417\n")
    result = imported("wingspan")
    assert rows_of(result.folder / "cases.csv") == [
        {"id": "1.2.3", "ctr": "0.417"},
        {"id": "b", "ctr": ""},
    ]
    assert result.masks["heart/b"] == CHEST["heart"].tolist()


def test_wingspans_full_set(imported, tmp_path):
    for structure, mask in CHEST.items():
        save(tmp_path / f"source/1.2.3/{structure}.png", mask)
    write_dicom(tmp_path / "source/1.2.3/original.dcm", picture(0))
    assert imported("wingspan").masks == {f"{k}/1.2.3": v.tolist() for k, v in CHEST.items()}


def test_a_wrong_layout_or_a_used_folder_is_refused(imported, tmp_path, jcxr_cli):
    save(tmp_path / "source/a.png", picture(0))
    assert "gave no film with a mask as jsrt" in imported("jsrt", status=2).err
    assert "Did you mean montgomery?" in imported("montgomry", status=2).err
    assert "exists already" in jcxr_cli("import", "jsrt", tmp_path, tmp_path / "source").err
    assert [path.name for path in tmp_path.iterdir()] == ["source"]
