"""Segmentations from dcmqi, from highdicom and from jcxr, on films that lie any way."""

import json
import shutil
import subprocess

import highdicom as hd
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom.sr.codedict import codes

from benchmarks.forms import write_dicom
from jcxr.io.dicom.derived import ModelId, read_source_image
from jcxr.io.dicom.seg import encode_seg
from tests.support import box, picture

SHAPE = 31, 26
# No turn or flip leaves either as it is.
HEART = box(14, 25, 9, 20, SHAPE) | box(11, 14, 9, 12, SHAPE)
LUNG = box(3, 11, 15, 23, SHAPE)
EXPECTED = {"heart/film": HEART.tolist(), "left_lung/film": LUNG.tolist()}
UIDS = {"StudyInstanceUID": "1.2", "SeriesInstanceUID": "1.2.3", "SOPInstanceUID": "1.2.3.4"}
SPACING = {"PixelSpacing": [0.4, 0.5], "ImagerPixelSpacing": [0.2, 0.3]}
CORONAL = [1, 0, 0, 0, 0, -1]
PLACED = {"ImagePositionPatient": [5, -6, 7], "ImageOrientationPatient": CORONAL, **SPACING}


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source").mkdir()
    return tmp_path / "source"


def write_film(path, seed=0, **tags):
    header = pydicom.dcmread(write_dicom(path, picture(seed, SHAPE), Modality="DX"))
    header.update(UIDS | tags)
    header.save_as(path)
    return path


def run(*words):
    if not shutil.which(words[0]):
        pytest.skip(f"no {words[0]} on PATH")
    subprocess.run(words, capture_output=True, check=True)


def drawn_in_itk(film):
    labels = sitk.GetImageFromArray(np.uint8(HEART + 2 * LUNG)[None])
    labels.CopyInformation(sitk.ReadImage(film))
    return labels


def drawn_after_dcm2niix(film):
    """Labels the converted film's pixels by their grey levels, wherever they have gone."""
    folder = film.parent.parent / "converted"
    folder.mkdir()
    header = pydicom.dcmread(film)
    header.PixelData = np.uint8(HEART + 2 * LUNG).tobytes()
    header.save_as(folder / "film.dcm")
    run("dcm2niix", "-f", "film", folder)
    return sitk.ReadImage(folder / "film.nii")


def dcmqi_seg(film, labels, *flags):
    """Exports `labels` beside the film. dcmqi labels each segment by its type, such as Lung."""

    def code(concept):
        keys = "CodeValue", "CodingSchemeDesignator", "CodeMeaning"
        return dict(zip(keys, concept, strict=False))

    shared = {
        "SegmentAlgorithmType": "MANUAL",
        "SegmentedPropertyCategoryCodeSequence": code(codes.SCT.AnatomicalStructure),
    }
    heart = {"labelID": 1, "SegmentedPropertyTypeCodeSequence": code(codes.SCT.Heart)}
    lung = {"labelID": 2, "SegmentedPropertyTypeCodeSequence": code(codes.SCT.Lung)}
    lung["SegmentedPropertyTypeModifierCodeSequence"] = code(codes.SCT.Left)
    folder = film.parent.parent
    metadata = {"segmentAttributes": [[shared | heart, shared | lung]]}
    (folder / "labels.json").write_text(json.dumps(metadata))
    sitk.WriteImage(labels, folder / "labels.nrrd")
    run(
        *("itkimage2segimage", "--inputImageList", folder / "labels.nrrd"),
        *("--inputMetadata", folder / "labels.json", "--inputDICOMList", film),
        *("--outputDICOM", film.with_name("seg.dcm"), *flags),
    )


@pytest.mark.parametrize(
    "orientation",
    [CORONAL, [-1, 0, 0, 0, 0, -1], [0, 0, 1, 1, 0, 0], [0.8, 0, 0.6, 0.6, 0, -0.8], None],
)
@pytest.mark.parametrize("draw", [drawn_in_itk, drawn_after_dcm2niix])
def test_dcmqi_labels_arrive_the_right_way_up(draw, orientation, source, imported):
    tags = PLACED | {"ImageOrientationPatient": orientation}
    film = write_film(source / "film.dcm", **{key: value for key, value in tags.items() if value})
    dcmqi_seg(film, draw(film))
    assert imported("dicom-seg").masks == EXPECTED


CHANGES = {
    "mirrored": lambda labels: sitk.Flip(labels, [True, False, False]),
    "transposed": lambda labels: sitk.PermuteAxes(labels, [1, 0, 2]),
    "cropped": lambda labels: labels[4:24, 2:27],
    "padded": lambda labels: sitk.ConstantPad(labels, [3, 5, 0], [1, 0, 0]),
    "cropped and turned": lambda labels: sitk.PermuteAxes(labels[23:3:-1, 2:27], [1, 0, 2]),
}


@pytest.mark.parametrize("change", CHANGES)
def test_frames_are_put_back_where_their_geometry_says(change, source, imported):
    film = write_film(source / "film.dcm", FrameOfReferenceUID="1.2.9", **PLACED)
    write_film(source / "other.dcm", 1, SOPInstanceUID="1.2.3.5", FrameOfReferenceUID="1.2.8")
    dcmqi_seg(film, CHANGES[change](drawn_in_itk(film)))
    assert imported("dicom-seg").masks == EXPECTED


def test_a_label_map_from_dcmqi_arrives_too(source, imported):
    film = write_film(source / "film.dcm", **PLACED)
    dcmqi_seg(film, drawn_after_dcm2niix(film), "--segmentationType", "labelmap")
    assert imported("dicom-seg").masks == EXPECTED


def test_a_crop_arrives_from_a_film_with_an_orientation_alone(source, imported):
    film = write_film(source / "film.dcm", ImageOrientationPatient=CORONAL)
    dcmqi_seg(film, drawn_in_itk(film)[4:24, 2:27], "--referencesGeometryCheck", "0")
    assert imported("dicom-seg").masks == EXPECTED


def moved(labels, **geometry):
    for key, value in geometry.items():
        getattr(labels, f"Set{key}")(value)
    return labels


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda labels: labels[::2, ::2], "another size and spacing"),
        (lambda labels: moved(labels, Direction=np.eye(3).ravel()), "another plane"),
        (lambda labels: moved(labels, Origin=(5.6, -6, 7)), "another place"),
        (lambda labels: moved(labels[4:24], Origin=(6.05, -6, 7)), "not certain"),
        (lambda labels: moved(labels[4:24], Origin=(5, 30, 7)), "not certain"),
        (lambda labels: moved(labels[4:24], Origin=(11, -6, 7)), "outside its film"),
    ],
)
def test_frames_off_the_films_grid_are_refused(change, cause, source, imported):
    film = write_film(source / "film.dcm", **PLACED)
    dcmqi_seg(film, change(drawn_in_itk(film)))
    assert cause in imported("dicom-seg", status=2).err


def test_dcmqi_labels_of_a_film_with_no_position_are_refused(source, imported):
    film = write_film(source / "film.dcm", **SPACING)
    dcmqi_seg(film, drawn_after_dcm2niix(film), "--referencesGeometryCheck", "0")
    assert "may be upside down" in imported("dicom-seg", status=2).err


def test_a_crop_that_names_no_film_is_not_guessed_within_a_study(source, imported):
    film = write_film(source / "film.dcm", **PLACED)
    write_film(source / "other.dcm", 1, SOPInstanceUID="1.2.3.5", **PLACED)
    dcmqi_seg(film, drawn_in_itk(film)[4:24, 2:27])
    assert "fit both" in imported("dicom-seg", status=2).err


def own_seg(film, masks):
    model = ModelId("default", "0" * 16)
    path = film.with_name(f"seg_{film.name}")
    path.write_bytes(encode_seg(read_source_image(str(film)), masks, lesions=(), model=model))
    return path


@pytest.mark.parametrize("tags", [{}, PLACED, dict.fromkeys(UIDS, "")])
def test_our_own_find_their_films_even_if_uids_are_shared_or_missing(tags, source, imported):
    long = "a_long_name_" * 8
    own_seg(write_film(source / "a.dcm", 0, **tags), {f"{long}a": HEART, f"{long}b": LUNG})
    own_seg(write_film(source / "b.dcm", 1, **tags), {"heart": HEART})
    masks = {f"{long}a/a": HEART, f"{long}b/a": LUNG, "heart/b": HEART}
    assert imported("dicom-seg").masks == {name: mask.tolist() for name, mask in masks.items()}


def plain_seg(film, kind="BINARY"):
    """Makes a segmentation with no geometry and no frame of reference."""
    header = read_source_image(str(film))
    del header.FrameOfReferenceUID, header.ImageOrientationPatient, header.ImagePositionPatient
    segments = [
        hd.seg.SegmentDescription(number, label, codes.SCT.Tissue, codes.SCT.Tissue, "MANUAL")
        for number, label in enumerate(("Heart", "Left lung"), 1)
    ]
    identity = hd.UID(), 1, hd.UID(), 1, "maker", "viewer", "1", "1"
    seg = hd.seg.Segmentation([header], np.uint8(HEART + 2 * LUNG)[None], kind, segments, *identity)
    seg.save_as(film.with_name("seg.dcm"))
    return pydicom.dcmread(film.with_name("seg.dcm"))


def test_films_that_share_a_uid_are_told_apart_or_refused(source, imported):
    plain_seg(write_film(source / "film.dcm", PatientID="Quentin", **PLACED))
    shutil.copy(source / "film.dcm", source / "same.dcm")
    for tags in ({"PatientID": "Zoe"}, {"StudyInstanceUID": "1.3"}, {"SeriesInstanceUID": "1.4"}):
        write_film(source / "another.dcm", 1, **tags)
        assert imported("dicom-seg").masks == EXPECTED
    write_film(source / "another.dcm", 1, PatientID="Quentin")
    assert "fit both" in imported("dicom-seg", status=2).err


def test_another_patients_film_is_refused_in_words_of_no_header(source, imported):
    plain_seg(write_film(source / "film.dcm", PatientID="Quentin"))
    write_film(source / "film.dcm", 1, PatientID="Zoe")
    message = imported("dicom-seg", status=2).err
    assert "another patient" in message
    assert "Quentin" not in message and "Zoe" not in message


def forget_a_frame(seg):
    seg.NumberOfFrames = 1
    del seg.PerFrameFunctionalGroupsSequence[1]


def make_faint(seg):
    seg.PixelData = (seg.pixel_array // 255).tobytes()


def declare_moved(seg):
    derivation = seg.PerFrameFunctionalGroupsSequence[0].DerivationImageSequence[0]
    derivation.SourceImageSequence[0].SpatialLocationsPreserved = "REORIENTED_ONLY"


@pytest.mark.parametrize(
    ("kind", "spoil", "cause"),
    [
        ("BINARY", lambda seg: seg.SegmentSequence.pop(), "does not name"),
        ("LABELMAP", lambda seg: seg.SegmentSequence.pop(), "does not name"),
        ("BINARY", lambda seg: setattr(seg.SegmentSequence[1], "SegmentNumber", 1), "one number"),
        ("BINARY", lambda seg: setattr(seg, "NumberOfFrames", 1), "miscounts"),
        ("BINARY", forget_a_frame, "miscounts"),
        ("BINARY", lambda seg: seg.pop("SegmentSequence"), "no segments"),
        ("BINARY", declare_moved, "no geometry"),
        ("FRACTIONAL", make_faint, "nowhere passes a half"),
    ],
)
def test_no_segment_or_frame_is_dropped_silently(kind, spoil, cause, source, imported):
    seg = plain_seg(write_film(source / "film.dcm"), kind)
    spoil(seg)
    seg.save_as(source / "seg.dcm")
    assert cause in imported("dicom-seg", status=2).err
