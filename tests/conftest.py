import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import jax
import pytest
from hypothesis import settings

from jcxr.cli import main
from jcxr.data.phantoms.dataset import write_phantoms
from tests.support import TINY

os.environ["JAX_PLATFORMS"] = "cpu"
# On some CPUs, XLA's order of summing depends on its threads. It starts one for each of the four
# devices here, so the processes that tests compare with this one must start as many.
os.environ["PJRT_NPROC"] = "4"
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 4)
settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_compilation_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data():
    if "JCXR_DATA" not in os.environ:
        pytest.skip("JCXR_DATA names no folder of real films")
    return Path(os.environ["JCXR_DATA"])


@pytest.fixture(scope="session")
def phantoms(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "phantoms"
    write_phantoms(folder, 20, size=64)
    return folder


@pytest.fixture(scope="session")
def run(tmp_path_factory, phantoms):
    """A finished run on `phantoms`. Tests that change it take `own_run`."""
    folder = tmp_path_factory.mktemp("runs") / "tiny"
    assert main(["train", *TINY, f"--data={phantoms}", f"--workdir={folder}"]) == 0
    return folder


@pytest.fixture
def own_run(run, tmp_path):
    return shutil.copytree(run, tmp_path / "run")


@pytest.fixture
def jcxr_cli(capsys):
    """Runs a command in this process."""

    def call(*words):
        capsys.readouterr()
        status = main([str(word) for word in words])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return call
