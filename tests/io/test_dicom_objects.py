"""Tests the codes, UIDs and geometry of segmentations and reports."""

import io
import json
import shutil
import subprocess

import highdicom as hd
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid

from benchmarks.forms import write_dicom
from jcxr.imaging.spans import Span
from jcxr.io.dicom.derived import ModelId, read_source_image
from jcxr.io.dicom.seg import encode_seg
from jcxr.io.dicom.sr import encode_sr
from tests.support import box, picture

SHAPE = 21, 15  # Its frames do not fill whole bytes.
MASKS = {"left_lung": box(2, 9, 8, 14, SHAPE), "heart": box(7, 19, 3, 10, SHAPE)}
MODEL = ModelId("default", "0123456789abcdef")
UIDS = {"StudyInstanceUID": "1.2", "SeriesInstanceUID": "1.2.3", "SOPInstanceUID": "1.2.3.4"}
NO_UIDS = {"SOPInstanceUID": ""}
LONG = "a_structure_with_a_very_long_name_" * 3


def write_film(path, seed=0, syntax=None, **tags):
    header = pydicom.dcmread(write_dicom(path, picture(seed, SHAPE), syntax=syntax))
    header.update(tags)
    header.save_as(path)
    return str(path)


def seg_bytes(film, masks=MASKS, lesions=(), model=MODEL):
    return encode_seg(read_source_image(film), masks, lesions=lesions, model=model)


def sr_bytes(film, model=MODEL, **changes):
    result = {"ctr": 0.5, "heart": Span((3, 7), (9, 7)), "chest": Span((0, 2), (13, 2))}
    result |= {"pixel_mm": 0.5, "comments": ["A note."]}
    return encode_sr(read_source_image(film), **result | changes, model=model)


def parse(content):
    return pydicom.dcmread(io.BytesIO(content))


def made_up_uids(content):
    values = {element.value for element in parse(content).iterall() if element.VR == "UI"}
    assert all(value.is_valid for value in values)
    return {value for value in values if value not in UIDS.values() and value.is_private}


def code_value(item):
    return item.get("CodeValue") or item.LongCodeValue


def run(*words):
    if not shutil.which(words[0]):
        pytest.skip(f"no {words[0]} on PATH")
    return subprocess.run(words, capture_output=True, errors="replace", check=True)


ORGAN, LESION, DEVICE = "91723000", "49755003", "260787004"
LEFT, RIGHT = "7771000", "24028007"
CODES = {
    "lungs": (ORGAN, "39607008", None),
    "lung_field_r": (ORGAN, "39607008", RIGHT),
    "left_clavicle": (ORGAN, "51299004", LEFT),
    "ribs": (ORGAN, "113197003", None),
    "rib_left_3": (ORGAN, "113197003", LEFT),
    "spine": (ORGAN, "421060004", None),
    "scapulae": (ORGAN, "79601000", None),
    "scapula_right": (ORGAN, "79601000", RIGHT),
    "trachea": (ORGAN, "44567001", None),
    "right_hemidiaphragm": (ORGAN, "5798000", RIGHT),
    "mediastinum": (ORGAN, "72410000", None),
    "aorta": (ORGAN, "15825003", None),
    "liver": (ORGAN, "10200004", None),
    "stomach": (ORGAN, "69695003", None),
    "cardiac_silhouette": (ORGAN, "80891009", None),
    "ventricle_left": (ORGAN, "87878005", None),
    "left_heart": (ORGAN, "left_heart", None),
    "lungs_with_heart": (ORGAN, "lungs_with_heart", None),
    "pulmonary_nodules": (LESION, "27925004", None),
    "mass": (LESION, "4147007", None),
    "masses": (LESION, "4147007", None),
    "opacities": (LESION, "112001", None),
    "effusion": (LESION, "41699000", None),
    "left_pleural_effusion": (LESION, "60046008", LEFT),
    "pneumothorax": (LESION, "36118008", None),
    "consolidation": (LESION, "95436008", None),
    "pulmonary_edema": (LESION, "19242006", None),
    "pacemaker": (DEVICE, "14106009", None),
    "urn_shaped_shadow_of_note": (LESION, "%75rn_shaped_shadow_of_note", None),
    "höhle": (LESION, "h%C3%B6hle", None),
    f"{LONG}a": (LESION, f"{LONG}a", None),
    f"{LONG}b": (LESION, f"{LONG}b", None),
}


@pytest.fixture(scope="module")
def coded(tmp_path_factory):
    """A segmentation with each name of `CODES`, by a model with an awkward name."""
    folder = tmp_path_factory.mktemp("coded")
    film = write_film(folder / "film.dcm")
    model = ModelId("Läufe\\肺" * 20 + "\n\udcff", MODEL.digest)
    lesions = [name for name, codes in CODES.items() if codes[0] != ORGAN]
    masks = dict.fromkeys(CODES, MASKS["heart"])
    (folder / "seg.dcm").write_bytes(seg_bytes(film, masks, lesions, model))
    (folder / "sr.dcm").write_bytes(sr_bytes(film, model))
    return folder


def test_each_structure_has_its_own_code(coded):
    segments = pydicom.dcmread(coded / "seg.dcm").SegmentSequence
    found = {}
    for segment in segments:
        (category,) = segment.SegmentedPropertyCategoryCodeSequence
        (kind,) = segment.SegmentedPropertyTypeCodeSequence
        sides = kind.get("SegmentedPropertyTypeModifierCodeSequence")
        side = sides[0].CodeValue if sides else None
        found[segment.SegmentDescription] = category.CodeValue, code_value(kind), side
        assert (kind.CodingSchemeDesignator == "99JCXR") != code_value(kind).isdigit()
    assert found == CODES
    assert len({segment.SegmentLabel for segment in segments}) == len(CODES)


@pytest.mark.parametrize("name", ["seg.dcm", "sr.dcm"])
def test_awkward_names_leave_the_objects_valid(name, coded):
    assert "Error" not in run("dciodvfy", coded / name).stderr


def test_the_declared_kind_sets_the_category(tmp_path):
    masks = dict.fromkeys(("heart", "thing"), MASKS["heart"])
    segments = parse(seg_bytes(write_film(tmp_path / "a"), masks, ["heart"])).SegmentSequence
    categories = [each.SegmentedPropertyCategoryCodeSequence[0].CodeValue for each in segments]
    assert categories == [LESION, ORGAN]


def test_both_objects_name_the_model(tmp_path):
    film, model = write_film(tmp_path / "a"), ModelId("Läufe 肺", MODEL.digest)
    seg, report = parse(seg_bytes(film, model=model)), parse(sr_bytes(film, model))
    for instance in (seg, report):
        assert instance.ManufacturerModelName == "Läufe 肺"
        assert instance.SoftwareVersions[1] == "model 0123456789abcdef"
        assert "model 01234567" in instance.SeriesDescription
    for segment in seg.SegmentSequence:
        (algorithm,) = segment.SegmentationAlgorithmIdentificationSequence
        assert (algorithm.AlgorithmName, algorithm.AlgorithmVersion) == model[:2]
    assert set(model[:2]) < {each.value for each in report.iterall() if each.keyword == "TextValue"}


def test_dcmqi_reads_the_report(tmp_path):
    (tmp_path / "sr.dcm").write_bytes(sr_bytes(write_film(tmp_path / "a")))
    output = tmp_path / "report.json"
    run("tid1500reader", "--inputDICOM", tmp_path / "sr.dcm", "--outputMetadata", output)
    (group,) = json.loads(output.read_text())["Measurements"]
    items = group["measurementItems"]
    values = {item["quantity"]["CodeValue"]: float(item["value"]) for item in items}
    assert values == {"CTR": 0.5, "TCD": 3.5, "103355008": 7}
    assert group["FindingSite"]["CodeMeaning"] == "Chest"


@pytest.mark.parametrize("uids", [UIDS, NO_UIDS], ids=["stated", "missing"])
@pytest.mark.parametrize("encode", [seg_bytes, sr_bytes])
def test_the_same_work_gives_the_same_uids(encode, uids, tmp_path):
    first = encode(write_film(tmp_path / "a", **uids))
    copy = write_film(tmp_path / "b", syntax=uid.JPEGLSLossless, **uids)
    assert made_up_uids(first) == made_up_uids(encode(copy, model=MODEL._replace(name="other")))


@pytest.mark.parametrize("uids", [UIDS, NO_UIDS], ids=["shared", "missing"])
def test_other_work_gives_other_uids(uids, tmp_path):
    film, other_model = write_film(tmp_path / "a", **uids), MODEL._replace(digest="f" * 16)
    films = [
        film,
        write_film(tmp_path / "b", seed=1, **uids),
        write_film(tmp_path / "c", PatientID="other", **uids),
        write_film(tmp_path / "d", **uids | {"SOPInstanceUID": "1.2.3.5"}),
    ]
    objects = [
        *map(seg_bytes, films),
        seg_bytes(film, model=other_model),
        seg_bytes(film, MASKS | {"heart": box(7, 19, 3, 11, SHAPE)}),
        seg_bytes(film, dict(zip(("right_lung", "heart"), MASKS.values(), strict=True))),
        seg_bytes(film, lesions=["heart"]),
        *map(sr_bytes, films),
        sr_bytes(film, other_model),
        sr_bytes(film, ctr=0.51),
        sr_bytes(film, heart=Span((4, 7), (10, 7))),
        sr_bytes(film, pixel_mm=None),
        sr_bytes(film, comments=[]),
    ]
    for key in ("SOPInstanceUID", "SeriesInstanceUID"):
        assert len({parse(content)[key].value for content in objects}) == len(objects)


def test_both_objects_share_the_uids_made_up_for_a_film(tmp_path):
    films = [write_film(tmp_path / f"{seed}", seed, **NO_UIDS) for seed in (0, 1)]
    seg, report = parse(seg_bytes(films[0])), parse(sr_bytes(films[0]))
    assert seg.StudyInstanceUID == report.StudyInstanceUID
    evidence = report.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence[0]
    series = seg.ReferencedSeriesSequence[0]
    assert series.SeriesInstanceUID == evidence.SeriesInstanceUID
    assert series.ReferencedInstanceSequence == evidence.ReferencedSOPSequence
    assert not made_up_uids(seg_bytes(films[0])) & made_up_uids(seg_bytes(films[1]))


@pytest.mark.parametrize("sop_class", [uid.XRayAngiographicImageStorage, "1.2.3.99", ""])
def test_a_film_of_any_class_is_referenced_as_what_it_is(sop_class, tmp_path):
    film = write_film(tmp_path / "a", SOPClassUID=sop_class)
    for instance in (parse(seg_bytes(film)), parse(sr_bytes(film))):
        classes = {e.value for e in instance.iterall() if e.keyword == "ReferencedSOPClassUID"}
        assert classes == {sop_class or uid.SecondaryCaptureImageStorage}


@pytest.mark.filterwarnings("ignore:Invalid value for VR UI")
@pytest.mark.parametrize(
    "tags",
    [
        {"ImageOrientationPatient": [0.71, 0, 0.7, 0.7, 0.004, -0.71]},
        {"ImageOrientationPatient": [0] * 6, "ImagePositionPatient": [1, 2]},
        {"FrameOfReferenceUID": "ANONYMIZED"},
    ],
)
def test_a_films_faulty_geometry_is_not_passed_on(tags, tmp_path):
    (tmp_path / "seg.dcm").write_bytes(seg_bytes(write_film(tmp_path / "a", **tags)))
    assert "Error" not in run("dciodvfy", tmp_path / "seg.dcm").stderr


CORONAL = {"ImageOrientationPatient": [1, 0, 0, 0, 0, -1], "ImagerPixelSpacing": [0.2, 0.3]}
CAPTURE = uid.SecondaryCaptureImageStorage


@pytest.mark.parametrize(
    "tags",
    [
        {},
        {"PatientOrientation": ["L", "F"], "PixelSpacing": [0, 0]},
        {"ImagerPixelSpacing": [0.2, 0.3], "PixelSpacing": [0.18, 0.27]},
        {"SOPClassUID": CAPTURE, "PixelSpacing": [0.18, 0.27], "FrameOfReferenceUID": "1.2.9"},
        CORONAL,
        {**CORONAL, "ImagePositionPatient": [5, -6, 7.5], "FrameOfReferenceUID": "1.2.9"},
    ],
)
def test_dcmqi_lays_the_masks_on_the_film_as_itk_reads_it(tags, tmp_path):
    film, path = write_film(tmp_path / "film.dcm", **UIDS, **tags), tmp_path / "seg.dcm"
    masks = MASKS | {"nodule": box(0, 0, 0, 0, SHAPE)}
    path.write_bytes(seg_bytes(film, masks))
    run("segimage2itkimage", "--inputDICOM", path, "--outputDirectory", tmp_path)
    image = sitk.ReadImage(film)
    for number, mask in enumerate(masks.values(), 1):
        labels = sitk.ReadImage(tmp_path / f"{number}.nrrd")
        np.testing.assert_array_equal(sitk.GetArrayFromImage(labels)[0] > 0, mask)
        assert labels.IsSameImageGeometryAs(image)
    seg = hd.seg.segread(path)
    assert seg.FrameOfReferenceUID == tags.get("FrameOfReferenceUID", seg.FrameOfReferenceUID)
    planes = seg.get_pixels_by_source_instance([UIDS["SOPInstanceUID"]])[0]
    np.testing.assert_array_equal(planes, np.stack(list(masks.values()), -1))
    assert "Error" not in run("dciodvfy", path).stderr
