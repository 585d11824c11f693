import json
import os
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from jcxr.cli import arguments

pytestmark = pytest.mark.usefixtures("on_cpu")

LAUNCH = Path(__file__).parents[2] / "launch"


def test_the_kubernetes_job_fits_its_schema_and_itself():
    service, policy, job = yaml.safe_load_all((LAUNCH / "kubernetes.yaml").read_text())
    for resource in (service, policy, job):
        kubernetes_validate.validate(resource, "1.33", strict=True)
    pod = job["spec"]["template"]["spec"]
    variables = {each["name"]: each.get("value") for each in pod["containers"][0]["env"]}
    assert job["spec"]["completions"] == job["spec"]["parallelism"]
    assert job["spec"]["completions"] == int(variables["JCXR_PROCESSES"])
    assert pod["subdomain"] == service["metadata"]["name"]
    assert variables["JCXR_COORDINATOR"].startswith(
        f"{job['metadata']['name']}-0.{pod['subdomain']}:"
    )
    assert arguments.parse(pod["containers"][0]["args"]).name == "train"
    assert int(variables["JCXR_JOIN_SECONDS"]) == 3600


def test_the_image_looks_for_the_driver_where_gke_mounts_it():
    lines = (LAUNCH / "Dockerfile").read_text().splitlines()
    assert "ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64" in lines


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def test_the_tpu_script_sends_the_source_and_every_word_as_typed(tmp_path):
    """A stand-in for gcloud copies, skips the installation, and runs the command here."""
    stand_in = """#!/usr/bin/env bash
    [[ ${*: -2} == "--zone=a-zone --worker=all" ]] || exit 9
    case $4,$6 in
      scp,*) cp "$5" "${6#my-tpu:}" ;;
      *JCXR_COORDINATOR*) bash -c "${6#--command=}" ;;
      *) bash -n -c "${6#--command=}" ;;
    esac"""
    script(tmp_path / "bin/gcloud", stand_in)
    echo = (
        "import json, os, sys; print(json.dumps([os.environ['JCXR_COORDINATOR'], *sys.argv[1:]]))"
    )
    script(tmp_path / "jcxr-venv/bin/jcxr", f"#!{sys.executable}\n{echo}")
    words = ["--data", "my films/$HOME; 'x'", "--workdir=a\nb"]
    done = subprocess.run(
        [LAUNCH / "tpu.sh", "my-tpu", "a-zone", *words],
        env=os.environ | {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"},
        cwd=tmp_path,
        capture_output=True,
        check=True,
    )
    assert json.loads(done.stdout) == ["tpu", "train", *words]
    with tarfile.open(tmp_path / "jcxr.tar.gz") as archive:
        assert {"jcxr/weights/default.safetensors", "configs/unet.py"} <= {*archive.getnames()}


def write_uv_wheel(folder):
    """Writes a wheel of a stand-in for uv, which notes each call in the file `uv-calls`."""
    files = {
        "uv-1.data/scripts/uv": '#!/bin/sh\necho "$1" >>uv-calls\n',
        "uv-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: uv\nVersion: 1\n",
        "uv-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "uv-1.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(folder / "uv-1-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100755 << 16
            wheel.writestr(entry, text)


def test_the_tpu_script_installs_beside_a_python_that_the_system_manages(tmp_path):
    """The pip of Debian 12 refuses `--user`, as that of Ubuntu 24.04 does."""
    is_managed = any(Path("/usr/lib").glob("python3*/EXTERNALLY-MANAGED"))
    if not (is_managed and Path("/usr/lib/python3/dist-packages/pip").exists()):
        pytest.skip("needs Debian's or Ubuntu's own Python and pip")
    stand_in = """#!/usr/bin/env bash
    case $4 in
      scp) cp "$5" "${6#my-tpu:}" ;;
      ssh) bash -c "${6#--command=}" ;;
    esac"""
    script(tmp_path / "bin/gcloud", stand_in)
    script(tmp_path / "jcxr-venv/bin/jcxr", "#!/bin/sh\necho trained")
    write_uv_wheel(tmp_path)
    variables = {
        "PATH": f"{tmp_path / 'bin'}:/usr/bin:/bin",
        "HOME": str(tmp_path),
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(tmp_path),
    }
    command = [LAUNCH / "tpu.sh", "my-tpu", "a-zone", "--config=xraynet"]
    for _ in range(2):  # The same command resumes.
        done = subprocess.run(command, env=variables, cwd=tmp_path, capture_output=True, text=True)
        assert done.stdout == "trained\n", done.stderr
    assert (tmp_path / "uv-calls").read_text().split() == ["venv", "pip"] * 2
