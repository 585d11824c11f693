import json

import highdicom as hd
import nibabel
import numpy as np
import pytest
from PIL import Image
from pydicom.sr.codedict import codes

import jcxr
from benchmarks.forms import write_dicom
from jcxr.data.folder import load_datasets
from jcxr.io.dicom.derived import read_source_image
from jcxr.io.masks import read_mask
from tests.support import box, chest, picture, rows_of, save

LABELS = np.uint8(chest()["left_lung"] + 2 * chest()["right_lung"] + 3 * box(14, 26, 12, 20))[
    :, :30
]
NAMES = "--labels", "1=left lung,2=Right_Lung,3=heart"
EXPECTED = {
    f"{n}/a": (k == LABELS).tolist() for k, n in enumerate(("left_lung", "right_lung", "heart"), 1)
}


@pytest.fixture
def source(tmp_path):
    save(tmp_path / "source/images/a.png", picture(0, (32, 30)))
    (tmp_path / "source/labels").mkdir()
    return tmp_path / "source"


def test_grey_palette_and_colour_label_maps(source, imported):
    image, path = Image.fromarray(LABELS), source / "labels/a_mask.png"
    image.save(path)
    assert imported("labelmap", *NAMES).masks == EXPECTED
    image.putpalette([0, 0, 0, 255, 0, 0, 0, 128, 0, 0, 0, 255])
    image.save(path)
    assert imported("labelmap", *NAMES).masks == EXPECTED
    image.convert("RGB").save(path)
    colours = "#FF0000=left_lung,#008000=right_lung,#0000ff=heart"
    assert imported("labelmap", "--labels", colours).masks == EXPECTED


@pytest.mark.parametrize(
    ("labels", "flags", "message"),
    [
        (LABELS, ("--labels", "1=left_lung,2=right_lung"), "The label 3 has no name"),
        (LABELS, ("--labels", "heart"), "Write OLD=NEW"),
        (LABELS, ("--labels", "2=left_lung,1=right_lung,3=heart"), "sides are the patient's"),
        (LABELS[:9], NAMES, "its mask is 30x9"),
        (picture(1, (32, 30)), NAMES, "blurred"),
    ],
)
def test_label_maps_that_cannot_be_right(labels, flags, message, source, imported):
    save(source / "labels/a.png", labels)
    assert message in imported("labelmap", *flags, status=2).err


@pytest.mark.parametrize(
    ("data", "affine"),
    [
        (LABELS.T[:, :, None], np.diag([-0.2, -0.2, 1, 1])),  # As ITK-SNAP and Slicer save.
        (LABELS[::-1].T, np.diag([-0.2, 0.2, 1, 1])),  # As dcm2niix does.
        (LABELS[::-1, ::-1].T[:, None, :], np.diag([0.2, 1, 0.2, 1])),  # A coronal slice.
        (LABELS.T, np.eye(4)),
    ],
)
def test_nifti_in_each_orientation(data, affine, source, imported):
    nibabel.save(nibabel.Nifti1Image(data, affine), source / "labels/a.nii.gz")
    assert imported("nifti", *NAMES).masks == EXPECTED


def test_nnunet_with_regions_and_a_test_set(imported, tmp_path):
    source = tmp_path / "source"
    for seed, (part, name) in enumerate([("Tr", "a"), ("Ts", "t_1")]):
        save(source / f"images{part}/{name}_0000.png", picture(seed, (32, 30)))
        save(source / f"labels{part}/{name}.png", LABELS)
    labels = {"background": 0, "lungs": [1, 2], "Heart": 3}
    (source / "dataset.json").write_text(json.dumps({"labels": labels}))
    result = imported("nnunet")
    assert result.masks["lungs/t_1"] == np.isin(LABELS, [1, 2]).tolist()
    assert [tuple(r.values()) for r in rows_of(result.folder / "cases.csv")] == [
        ("a", "train"),
        ("t_1", "test"),
    ]
    (source / "dataset.json").write_text(json.dumps({"labels": {"lungs": [1, 2], "ignore": 3}}))
    assert "ignored pixels" in imported("nnunet", status=2).err


def test_nnunet_1_keeps_films_as_nifti(imported, tmp_path):
    film = picture(0, (32, 30))
    for name, plane in (("imagesTr/a_0000", film), ("labelsTr/a", LABELS)):
        (path := tmp_path / f"source/{name}.nii.gz").parent.mkdir(parents=True)
        nibabel.save(nibabel.Nifti1Image(plane.T[..., None], np.diag([-1, -1, 999, 1])), path)
    labels = {"0": "background", "1": "left lung", "2": "right lung", "3": "heart"}
    (tmp_path / "source/dataset.json").write_text(json.dumps({"labels": labels}))
    result = imported("nnunet")
    assert result.masks == EXPECTED
    np.testing.assert_allclose(
        jcxr.read(result.folder / "images/a.png").pixels, film / 255, atol=1e-6
    )


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_dicom_segmentations_of_each_kind_keep_patients_together(kind, imported, tmp_path):
    (tmp_path / "source").mkdir()
    for seed, (name, patient) in enumerate({"a": "X1", "b": "X2", "c": "X1"}.items()):
        path = write_dicom(
            tmp_path / f"source/{name}.dcm", picture(seed, (32, 30)), PatientID=patient
        )
        segments = [
            hd.seg.SegmentDescription(number, label, codes.SCT.Tissue, codes.SCT.Tissue, "MANUAL")
            for number, label in enumerate(("Lung left", "Right Lung", "Heart"), 1)
        ]
        identity = hd.UID(), 1, hd.UID(), 1, "maker", "viewer", "1", "1"
        seg = hd.seg.Segmentation(
            [read_source_image(str(path))], LABELS[None], kind, segments, *identity
        )
        seg.save_as(tmp_path / f"source/seg{seed}.dcm")
    result = imported("dicom-seg")
    assert result.masks.items() > EXPECTED.items()
    a, b, c = load_datasets([result.folder])
    assert a.person == c.person != b.person
    seg.save_as(tmp_path / "source/again.dcm")
    assert "both hold" in imported("dicom-seg", status=1).err


def test_the_flag_settles_an_orientation_that_the_file_leaves_open(imported, tmp_path):
    save(tmp_path / "source/a.png", np.uint8(np.indices((32, 32)).sum(0)))
    spot = box(4, 8, 20, 26)
    nibabel.save(nibabel.Nifti1Image(np.uint8(spot), np.eye(4)), tmp_path / "source/a.nii.gz")
    assert "--orientation" in imported("nifti", "--labels=1=nodule", status=2).err
    folder = imported("nifti", "--labels=1=nodule", "--orientation=rows-first").folder
    np.testing.assert_array_equal(read_mask(str(folder / "masks/nodule/a.png")), spot)
