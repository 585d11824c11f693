"""Labels that went through the real dcm2niix, SimpleITK and nibabel arrive the right way up."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
from pydicom.uid import generate_uid

import jcxr
from benchmarks.forms import write_dicom
from jcxr.data.importers.items import ImportRequest
from jcxr.data.phantoms.radiograph import make_phantom
from jcxr.io.masks import read_mask
from jcxr.workflows.datasets.importing import import_dataset
from tests.support import box, save

PHANTOM = make_phantom(0, size=96)
FILM = np.rint(4000 * PHANTOM.image).astype(np.uint16)
LUNGS = PHANTOM.masks["left_lung"] | PHANTOM.masks["right_lung"]
# Nothing on the film shows where this nodule is, so only a header or a twin can place it.
MASKS = {"lungs": LUNGS, "heart": PHANTOM.masks["heart"], "nodule": box(20, 26, 60, 70, (96, 96))}

POSITION = {"ImagePositionPatient": [-20, 3, 17]}
GEOMETRIES = {
    "coronal": {"ImageOrientationPatient": [1, 0, 0, 0, 0, -1], **POSITION},
    "axial": {"ImageOrientationPatient": [1, 0, 0, 0, 1, 0], **POSITION},
    "mirrored": {"ImageOrientationPatient": [-1, 0, 0, 0, 0, -1], **POSITION},
    "feet first": {"ImageOrientationPatient": [1, 0, 0, 0, 0, 1], **POSITION},
    "sideways": {"ImageOrientationPatient": [0, 0, -1, -1, 0, 0], **POSITION},
    "oblique": {"ImageOrientationPatient": [0.8, 0.6, 0, 0, 0, -1], **POSITION},
    "no position": {"ImageOrientationPatient": [-1, 0, 0, 0, 1, 0]},
    "none": {},
}


def write_film(path, pixels=FILM, **tags):
    path.parent.mkdir(parents=True, exist_ok=True)
    identity = {"SeriesInstanceUID": generate_uid(), "StudyInstanceUID": generate_uid()}
    return write_dicom(path, pixels, Modality="DX", SeriesNumber=1, **identity, **tags)


def dcm2niix(dicom, target, *flags):
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    naming = "-b", "n", "-f", target.name.partition(".")[0], "-o", target.parent
    kind = ("-e", "y") if target.suffix == ".nrrd" else ("-z", "i")
    command = [shutil.which("dcm2niix", path=search_path), *naming, *kind, *flags, dicom.parent]
    subprocess.run(command, check=True, capture_output=True)


def itk(source, target):
    sitk.WriteImage(sitk.ReadImage(source), target)


def itk_array(source, target):
    """Saves as a script does, which keeps the geometry and nothing else."""
    image = sitk.ReadImage(source)
    copy = sitk.GetImageFromArray(sitk.GetArrayFromImage(image))
    copy.CopyInformation(image)
    sitk.WriteImage(copy, target)


def nibabel_array(source, target):
    image = nibabel.load(source)
    nibabel.save(nibabel.Nifti1Image(np.asarray(image.dataobj), image.affine), target)


def dcm2niix_then(resave):
    def convert(dicom, target):
        dcm2niix(dicom, dicom.parent / "first.nii.gz")
        resave(dicom.parent / "first.nii.gz", target)

    return convert


TOOLS = {
    "dcm2niix": dcm2niix,
    "dcm2niix unflipped": lambda dicom, target: dcm2niix(dicom, target, "-y", "n"),
    "itk": itk,
    "dcm2niix, itk": dcm2niix_then(itk),
    "dcm2niix, itk array": dcm2niix_then(itk_array),
    "dcm2niix, nibabel": dcm2niix_then(nibabel_array),
}


@pytest.fixture
def convert(tmp_path):
    """Sends pixels through a tool as a DICOM, so that it stores a label just as it would a film."""

    def call(tool, pixels, name, **tags):
        scratch = tmp_path / f"scratch{len(list(tmp_path.glob('scratch*')))}"
        target = tmp_path / "source" / name
        target.parent.mkdir(parents=True, exist_ok=True)
        TOOLS[tool](write_film(scratch / "x.dcm", np.uint16(pixels), **tags), target)

    return call


@pytest.fixture
def mask_of(tmp_path):
    def call(name, layout="nifti", orientation=None):
        request = ImportRequest(tmp_path / "source", labels=[f"1={name}"], orientation=orientation)
        assert not import_dataset(layout, request, tmp_path / "set").failures
        return read_mask(str(tmp_path / f"set/masks/{name}/a.png"))

    return call


@pytest.mark.parametrize("geometry", GEOMETRIES)
@pytest.mark.parametrize("tool", TOOLS)
def test_a_label_lies_on_its_dicom_film(tool, geometry, convert, mask_of, tmp_path):
    tags = {"PixelSpacing": [0.2, 0.3], **GEOMETRIES[geometry]}
    write_film(tmp_path / "source/a.dcm", **tags)
    convert(tool, MASKS["nodule"], "a.nii.gz", **tags)
    if tool == "dcm2niix, itk array" and "ImagePositionPatient" not in tags:
        with pytest.raises(jcxr.InputError, match="does not say which way up"):
            mask_of("nodule")
        convert("dcm2niix", FILM, "images/a.nii.gz", **tags)
        (tmp_path / "source/a.dcm").rename(tmp_path / "source/images/a.dcm")
    np.testing.assert_array_equal(mask_of("nodule"), MASKS["nodule"])


@pytest.mark.parametrize("name", ["lungs", "heart"])
@pytest.mark.parametrize("tool", ["itk", "dcm2niix, itk array"])
def test_organs_settle_a_header_that_two_tools_write(tool, name, convert, mask_of, tmp_path):
    write_film(tmp_path / "source/a.dcm")
    convert(tool, MASKS[name], "a.nii.gz")
    np.testing.assert_array_equal(mask_of(name), MASKS[name])


@pytest.mark.parametrize("geometry", ["coronal", "feet first", "none"])
@pytest.mark.parametrize("tool", ["dcm2niix", "itk"])
def test_nrrd_from_the_same_tools(tool, geometry, convert, mask_of, tmp_path):
    write_film(tmp_path / "source/images/a.dcm", **GEOMETRIES[geometry])
    convert(tool, MASKS["nodule"], "labels/a.nrrd", **GEOMETRIES[geometry])
    np.testing.assert_array_equal(mask_of("nodule", "labelmap"), MASKS["nodule"])


@pytest.mark.parametrize("ending", ["nii.gz", "nrrd"])
def test_itk_from_a_png(ending, mask_of, tmp_path):
    save(tmp_path / "source/a.png", FILM)
    itk(save(tmp_path / "mask.png", np.uint8(MASKS["nodule"])), tmp_path / f"source/a.{ending}")
    np.testing.assert_array_equal(mask_of("nodule"), MASKS["nodule"])


@pytest.mark.parametrize("geometry", ["coronal", "none"])
@pytest.mark.parametrize(
    ("film_tool", "label_tool"),
    [
        *((tool, tool) for tool in TOOLS),
        ("dcm2niix", "dcm2niix, itk array"),
        ("dcm2niix", "dcm2niix, nibabel"),
    ],
)
def test_nnunet_films_and_labels_are_upright(
    film_tool, label_tool, geometry, convert, mask_of, tmp_path
):
    convert(film_tool, FILM, "imagesTr/a_0000.nii.gz", **GEOMETRIES[geometry])
    convert(label_tool, MASKS["nodule"], "labelsTr/a.nii.gz", **GEOMETRIES[geometry])
    (tmp_path / "source/dataset.json").write_text(json.dumps({"labels": {"nodule": 1}}))
    np.testing.assert_array_equal(mask_of("nodule", "nnunet"), MASKS["nodule"])
    pixels = jcxr.read(tmp_path / "set/images/a.png").pixels
    np.testing.assert_allclose(pixels, (FILM - FILM.min()) / np.ptp(FILM), atol=1e-4)


@pytest.mark.parametrize("header_is_right", [True, False])
def test_an_nnunet_film_stored_feet_first_is_set_upright(
    header_is_right, convert, mask_of, tmp_path
):
    rows = slice(None, None, -1 if header_is_right else 1)
    convert("itk", FILM[rows], "imagesTr/a_0000.nii.gz", **GEOMETRIES["feet first"])
    convert("itk", MASKS["nodule"][rows], "labelsTr/a.nii.gz", **GEOMETRIES["feet first"])
    (tmp_path / "source/dataset.json").write_text(json.dumps({"labels": {"nodule": 1}}))
    if not header_is_right:
        with pytest.raises(jcxr.InputError, match="upside down, if its header is right"):
            mask_of("nodule", "nnunet")
    mask = mask_of("nodule", "nnunet", None if header_is_right else "top-down")
    np.testing.assert_array_equal(mask, MASKS["nodule"])


def save_array(path, array, affine=None):
    affine = np.eye(4) if affine is None else affine
    nibabel.save(nibabel.Nifti1Image(np.asarray(array, np.int16), affine), path)


STORED = {
    "rows-first": lambda plane: plane,
    "top-down": lambda plane: plane.T,
    "bottom-up": lambda plane: plane[::-1].T,
}


@pytest.mark.parametrize("stored", STORED)
@pytest.mark.parametrize("spacing", [1, 0.14])
def test_lungs_settle_an_array_with_a_made_up_affine(stored, spacing, mask_of, tmp_path):
    save(tmp_path / "source/a.png", FILM)
    save_array(tmp_path / "source/a.nii", STORED[stored](LUNGS), np.diag([spacing, spacing, 1, 1]))
    np.testing.assert_array_equal(mask_of("lungs"), LUNGS)


@pytest.mark.parametrize("stored", ["rows-first", "top-down"])
def test_a_film_that_is_not_square_tells_rows_from_columns(stored, mask_of, tmp_path):
    save(tmp_path / "source/a.png", FILM[:90])
    nrrd.write(str(tmp_path / "source/a.nrrd"), np.uint8(STORED[stored](MASKS["nodule"][:90])))
    np.testing.assert_array_equal(mask_of("nodule"), MASKS["nodule"][:90])


@pytest.mark.parametrize("stored", STORED)
@pytest.mark.parametrize("way_out", ["twin", "flag"])
def test_a_lesion_in_a_square_array_needs_a_twin_or_the_flag(stored, way_out, mask_of, tmp_path):
    save(tmp_path / "source/a.png", FILM)
    save_array(tmp_path / "source/a_mask.nii", STORED[stored](MASKS["nodule"]))
    with pytest.raises(jcxr.InputError, match="Give --orientation"):
        mask_of("nodule")
    if way_out == "twin":
        save_array(tmp_path / "source/a.nii", STORED[stored](FILM))
    mask = mask_of("nodule", orientation=stored if way_out == "flag" else None)
    np.testing.assert_array_equal(mask, MASKS["nodule"])


@pytest.mark.parametrize("stored", [LUNGS, LUNGS[::-1].T, LUNGS[:, ::-1].T])
def test_lungs_that_contradict_their_header_are_refused(stored, mask_of, tmp_path):
    save(tmp_path / "source/a.png", FILM)
    coronal = np.array([[-1, 0, 0, 5], [0, 0, 1, 0], [0, -1, 0, 9], [0, 0, 0, 1]], float)
    save_array(tmp_path / "source/a.nii", stored, coronal)
    with pytest.raises(jcxr.InputError, match="its header"):
        mask_of("lungs")


def test_a_numpy_label_is_not_taken_to_be_stored_as_dcm2niixs_volume(convert, mask_of, tmp_path):
    write_film(tmp_path / "source/images/a.dcm")
    convert("dcm2niix", FILM, "images/a.nii.gz")
    save_array(tmp_path / "source/a.nii", MASKS["nodule"])
    with pytest.raises(jcxr.InputError, match="does not say which way up"):
        mask_of("nodule")


def test_an_empty_label_needs_no_orientation(mask_of, tmp_path):
    save(tmp_path / "source/a.png", FILM)
    save_array(tmp_path / "source/a.nii", LUNGS & False)
    assert not mask_of("nodule").any()
