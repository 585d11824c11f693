import shutil

import numpy as np

from tests.support import box, chest, make_dataset, save, save_masks


def test_a_sound_data_set_is_counted(phantoms, jcxr_cli):
    result = jcxr_cli("check", phantoms)
    assert result.status == 0
    assert result.out.splitlines()[1].split() == ["films", "14", "2", "4"]


def test_every_fault_is_listed_at_once(tmp_path, jcxr_cli):
    rows = [f"c{i},p{i},train" for i in range(7)] + ["c7,p6,test"]
    make_dataset(tmp_path, 8, "\n".join(["id,patient,split", *rows]))
    (tmp_path / "images/c0.png").write_text("oops")
    save(tmp_path / "masks/heart/c1.png", box(1, 5, 1, 5, (16, 20)))
    save(tmp_path / "masks/heart/orphan.png", box(1, 5, 1, 5))
    save(tmp_path / "images/c2.png", np.zeros((32, 32), np.uint8))
    save_masks(
        tmp_path, "c3", {"left_lung": chest()["right_lung"], "right_lung": chest()["left_lung"]}
    )
    save(tmp_path / "masks/heart/c4.png", ~chest()["heart"])
    shutil.copy(tmp_path / "images/c5.png", tmp_path / "images/c5.tif")
    result = jcxr_cli("check", tmp_path)
    faults = [
        "c5.tif have the same id",
        "orphan.png has no film",
        "c0.png is not a picture",
        "c1.png is 20x16, but",
        "c2.png is blank",
        "c3.png lies to the left",
        "c4.png is marked all round",
        "c6 in train and c7 in test",
    ]
    assert result.status == 1
    for line, fault in zip(result.err.splitlines(), faults, strict=True):
        assert fault in line
