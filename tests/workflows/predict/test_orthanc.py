"""A real archive, Orthanc, stores what `predict --dicom` writes, and gives it back.

Orthanc 1.10 listens on every interface, so it runs in a network namespace that has only loopback.
"""

import io
import json
import os
import shutil
import subprocess
import sys
import time

import highdicom as hd
import numpy as np
import pydicom
import pytest
from PIL import Image

from benchmarks.forms import write_dicom
from jcxr.cli import main
from jcxr.data.phantoms.radiograph import make_phantom
from tests.support import rows_of

SETTINGS = {
    "HttpPort": 8042,
    "DicomServerEnabled": False,
    "RemoteAccessAllowed": False,
    "AuthenticationEnabled": False,
    "Plugins": [],
}
# Sends its input to a path, or else gets that path.
CLIENT = """
import http.client, sys
connection, body = http.client.HTTPConnection("127.0.0.1", 8042), sys.stdin.buffer.read()
connection.request("POST" if body else "GET", sys.argv[1], body or None)
response = connection.getresponse()
sys.stdout.buffer.write(response.read())
sys.exit(response.status != 200)
"""


class Orthanc:
    def __init__(self, pid):
        self._client = "nsenter", f"--target={pid}", "--net", sys.executable, "-IS", "-c", CLIENT

    def request(self, path, body=b""):
        call = [*self._client, path]
        return subprocess.run(call, input=body, capture_output=True, check=True, timeout=60).stdout

    def json(self, path, body=b""):
        return json.loads(self.request(path, body))

    def wait(self):
        deadline = time.monotonic() + 60
        while True:
            try:
                return self.json("/system")
            except subprocess.CalledProcessError:
                assert time.monotonic() < deadline, "Orthanc did not start"
                time.sleep(0.1)


@pytest.fixture
def orthanc(tmp_path):
    path = f"{os.environ['PATH']}:/usr/sbin"
    tools = [shutil.which(tool, path=path) for tool in ("Orthanc", "ip", "unshare", "nsenter")]
    if not all(tools) or os.geteuid() != 0:
        pytest.skip("needs Orthanc, iproute2 and root")
    folders = dict.fromkeys(("StorageDirectory", "IndexDirectory"), str(tmp_path / "archive"))
    (tmp_path / "orthanc.json").write_text(json.dumps(SETTINGS | folders))
    script = "ip link set lo up && echo up && exec Orthanc orthanc.json >orthanc.log 2>&1"
    with subprocess.Popen(
        ["unshare", "--net", "sh", "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        stdout=subprocess.PIPE,
    ) as server:
        try:
            if not server.stdout.readline():
                pytest.skip("no network namespace can be made")
            archive = Orthanc(server.pid)
            archive.wait()
            yield archive
        finally:
            server.kill()


def test_objects_join_their_study_come_back_whole_and_are_stored_once(orthanc, tmp_path):
    films = tmp_path / "films"
    films.mkdir()
    stored = np.rint(4095 * make_phantom(0).image).astype(np.uint16)
    identity = {"PatientID": "P1", "StudyInstanceUID": "1.2.3", "SeriesInstanceUID": "1.2.3.4"}
    named = write_dicom(films / "named.dcm", stored, Modality="DX", **identity)
    write_dicom(films / "bare.dcm", stored[1:])  # It has no patient, study or series.
    study = orthanc.json("/instances", named.read_bytes())["ParentStudy"]

    def send(out):
        assert main(["predict", str(films), "--out", str(out), "--dicom"]) == 0
        paths = {f"{path.parent.name}/{path.stem}": path for path in out.glob("dicom/*/*.dcm")}
        return {key: orthanc.json("/instances", path.read_bytes()) for key, path in paths.items()}

    first, second = send(tmp_path / "first"), send(tmp_path / "second")
    assert [answer["Status"] for answer in first.values()] == ["Success"] * 4
    assert [answer["Status"] for answer in second.values()] == ["AlreadyStored"] * 4
    assert first["seg/named"]["ParentStudy"] == first["sr/named"]["ParentStudy"] == study
    assert first["seg/bare"]["ParentStudy"] == first["sr/bare"]["ParentStudy"] != study
    counts = orthanc.json("/statistics")
    assert [counts[f"Count{level}"] for level in ("Studies", "Series", "Instances")] == [2, 5, 5]

    def fetch(key):
        return io.BytesIO(orthanc.request(f"/instances/{first[key]['ID']}/file"))

    for row in rows_of(tmp_path / "first/results.csv"):
        seg = pydicom.dcmread(fetch(f"seg/{row['id']}"))
        for segment, frame in zip(seg.SegmentSequence, seg.pixel_array, strict=True):
            mask = Image.open(tmp_path / f"first/masks/{segment.SegmentLabel}/{row['id']}.png")
            np.testing.assert_array_equal(255 * frame, mask)
        (group,) = hd.sr.srread(fetch(f"sr/{row['id']}")).content.get_image_measurement_groups()
        assert group.get_measurements()[0].value == float(row["ctr"])
        tags = orthanc.json(f"/instances/{first['seg/' + row['id']]['ID']}/simplified-tags")
        assert tags["ManufacturerModelName"] == seg.ManufacturerModelName
