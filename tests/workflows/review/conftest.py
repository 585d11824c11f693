from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from benchmarks.forms import write_dicom
from jcxr.io.output_folder import OutputFolder
from jcxr.workflows.review.desk import Desk
from jcxr.workflows.review.server import make_app
from tests.support import rows_of


@pytest.fixture
def archive(phantoms, tmp_path):
    """Returns a nested archive of six patients with two films each, and one lateral film."""
    images = sorted((phantoms / "images").iterdir())
    for index, image in enumerate(images[:13]):
        patient, visit = divmod(index, 2)
        path = tmp_path / f"archive/p{patient}/s{visit}/film.dcm"
        path.parent.mkdir(parents=True)
        tags = {"PatientID": f"P{patient}", "StudyDate": f"20200{visit + 1}01", "Modality": "DX"}
        tags["ViewPosition"] = "LL" if index == 12 else "PA"
        write_dicom(path, np.asarray(Image.open(image)), **tags)
    return tmp_path / "archive"


@pytest.fixture
def predict(run, archive, tmp_path, jcxr_cli):
    """Predicts the archive into `tmp_path / "out"`, and returns the rows by id."""

    def call(*flags, model=run, out=tmp_path / "out"):
        result = jcxr_cli("predict", archive, "--model", model, "--out", out, *flags)
        assert result.status == 0, result.err
        return {row["id"]: row for row in rows_of(out / "results.csv")}

    return call


@pytest.fixture
def reviewer(tmp_path):
    """Returns a function that starts to review a results folder, with no socket or browser."""

    def start(out=tmp_path / "out"):
        client = make_app(Desk(OutputFolder(out)), "token").test_client()
        keys = {film["id"]: film["key"] for film in client.get("/token/queue").json["films"]}

        def film(name):
            return client.get(f"/token/films/{keys[name]}").json

        def decide(name, decision="accept", **changes):
            request = {"decision": decision, "masks": {}, "moved": {}, **changes}
            request.setdefault("version", film(name)["version"])
            return client.post(f"/token/films/{keys[name]}/decision", json=request)

        return SimpleNamespace(client=client, keys=keys, film=film, decide=decide)

    return start
