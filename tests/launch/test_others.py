import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import kubernetes_validate
import yaml

from jcxr.cli import arguments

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
