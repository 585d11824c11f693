import shutil
import subprocess

import highdicom as hd
import numpy as np
import pydicom
import pytest
from PIL import Image

from benchmarks.forms import write_dicom
from jcxr.cli import main
from jcxr.data.phantoms.radiograph import make_phantom
from tests.support import rows_of, save

PATIENT = {
    "PatientName": "Zürcher^Quentin",
    "PatientID": "ZQ7731",
    "AccessionNumber": "=ZQ0042",
    "StudyDescription": "For Quentin",
    "SpecificCharacterSet": "ISO_IR 100",
    "StudyInstanceUID": "1.2.3",
    "SeriesInstanceUID": "1.2.3.4",
    "Modality": "DX",
}


@pytest.fixture(scope="module")
def films(tmp_path_factory):
    folder = tmp_path_factory.mktemp("films")
    stored = np.rint(4095 * make_phantom(0).image).astype(np.uint16)[:251, 1:]
    write_dicom(folder / "named.dcm", stored, ImagerPixelSpacing=[1.2, 1.5], **PATIENT)
    write_dicom(folder / "bare.dcm", stored, ViewPosition="AP", PatientSex="U")
    write_dicom(folder / "sideways.dcm", stored.T.copy(), **PATIENT)
    sound = write_dicom(folder / "cut.dcm", stored, **PATIENT).read_bytes()
    (folder / "cut.dcm").write_bytes(sound[:9000])
    (folder / "garbled.dcm").write_bytes(sound.replace(b"MONOCHROME2 ", b"Quentin^ZQ77"))
    save(folder / "plain.png", stored)
    return folder


@pytest.fixture(scope="module")
def out(films, tmp_path_factory):
    folder = tmp_path_factory.mktemp("out")
    assert main(["predict", str(films), "--out", str(folder), "--dicom"]) == 1
    return folder


def rows_by_id(out):
    return {row["id"]: row for row in rows_of(out / "results.csv")}


def test_millimetres_need_a_spacing_and_an_ap_ratio_is_not_judged(out):
    named, bare = (rows_by_id(out)[name] for name in ("named", "bare"))
    assert float(named["heart_width_mm"]) == 1.5 * int(named["heart_width_px"])
    assert named["spacing_source"] == "ImagerPixelSpacing"
    assert named["enlarged"] == ("yes" if float(named["ctr"]) > 0.5 else "no")
    assert (bare["heart_width_mm"], bare["spacing_source"]) == ("", "")
    assert (bare["enlarged"], bare["ctr"]) == ("not comparable", named["ctr"])


def test_a_flagged_film_gets_a_segmentation_that_says_so_and_no_report(out):
    for kind, flagged in (("seg", ["sideways"]), ("sr", [])):
        assert sorted(path.stem for path in out.glob(f"dicom/{kind}/*")) == [
            "bare",
            "named",
            *flagged,
        ]
    assert "flagged" in pydicom.dcmread(out / "dicom/seg/sideways.dcm").SeriesDescription
    assert "no DICOM" in rows_by_id(out)["plain"]["message"]


@pytest.mark.parametrize(
    ("name", "unit", "column"), [("named", "mm", "mm"), ("bare", "{pixels}", "px")]
)
def test_the_objects_hold_the_masks_and_the_ratio(name, unit, column, films, out):
    source, row = pydicom.dcmread(films / f"{name}.dcm"), rows_by_id(out)[name]
    seg, report = (
        hd.seg.segread(out / f"dicom/seg/{name}.dcm"),
        hd.sr.srread(out / f"dicom/sr/{name}.dcm"),
    )
    assert seg.get_source_image_uids()[0][2] == source.SOPInstanceUID
    assert (
        seg.StudyInstanceUID
        == report.StudyInstanceUID
        == source.get("StudyInstanceUID", seg.StudyInstanceUID)
    )
    assert seg.PatientName == report.PatientName == source.get("PatientName", "")
    for segment, frame in zip(
        seg.SegmentSequence, pydicom.pixels.pixel_array(seg.filename), strict=True
    ):
        mask = Image.open(out / "masks" / segment.SegmentLabel / f"{name}.png")
        np.testing.assert_array_equal(255 * frame, mask)
    assert report.ContentTemplateSequence[0].TemplateIdentifier == "1500"
    (group,) = report.content.get_image_measurement_groups()
    ratio, heart, chest = group.get_measurements()
    expected = row["ctr"], row[f"heart_width_{column}"], row[f"chest_width_{column}"]
    assert [ratio.value, heart.value, chest.value] == list(map(float, expected))
    assert heart.unit.value == unit
    line = heart[0].ContentSequence[0].value
    columns = np.flatnonzero(np.asarray(Image.open(out / f"masks/heart/{name}.png")).any(0))
    assert line[:, 0].tolist() == [columns[0], columns[-1] + 1]
    assert ("not comparable" in str(report.ContentSequence[-1].to_json())) == (name == "bare")


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="no dicom3tools on PATH")
def test_an_outside_validator_finds_no_error(out):
    for path in out.glob("dicom/*/*.dcm"):
        said = subprocess.run(["dciodvfy", path], capture_output=True, errors="replace").stderr
        assert "Segmentation" in said or "ComprehensiveSR" in said
        assert [line for line in said.splitlines() if line.startswith("Error")] == []


def test_a_segmentation_comes_back_as_labels(films, out, tmp_path, jcxr_cli):
    result = jcxr_cli("import", "dicom-seg", out, tmp_path / "set", "--images", films)
    assert (result.status, "sideways.dcm is left out" in result.out) == (0, True)
    for name in ("left_lung/named.png", "right_lung/bare.png", "heart/named.png"):
        assert (tmp_path / "set/masks" / name).read_bytes() == (out / "masks" / name).read_bytes()


def test_no_identifier_gets_out_unless_it_is_asked_for(films, tmp_path, jcxr_cli):
    result = jcxr_cli("predict", films, "--out", tmp_path / "a", "--no-pictures")
    texts = [path.read_text() for path in (tmp_path / "a").iterdir() if path.is_file()]
    for text in (result.out, result.err, *texts):
        assert not any(secret in text for secret in ("Quentin", "ZQ", "data:image"))
    jcxr_cli("predict", films, "--out", tmp_path / "b", "--keep-tags", "accession_number,PatientID")
    rows = rows_by_id(tmp_path / "b")
    assert (rows["named"]["AccessionNumber"], rows["cut"]["PatientID"]) == ("'=ZQ0042", "ZQ7731")
    assert rows["plain"]["PatientID"] == rows["bare"]["PatientID"] == ""
    report = (tmp_path / "b/report.html").read_text()
    assert ("ZQ7731" in report, "Quentin" in report) == (True, False)
    wrong = jcxr_cli("predict", films, "--out", tmp_path / "c", "--keep-tags", "PatientIDs")
    assert (wrong.status, (tmp_path / "c").exists()) == (2, False)
    assert "Did you mean PatientID?" in wrong.err
