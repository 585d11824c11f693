"""Configures JAX and Hypothesis for all the tests, and defines their shared fixtures."""

import contextlib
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

# JAX chooses its platform, unless JAX_PLATFORMS does. Some tests need the CPU beside any other.
if (platforms := os.environ.get("JAX_PLATFORMS")) and "cpu" not in platforms.split(","):
    jax.config.update("jax_platforms", f"{platforms},cpu")
# Two workers and their subprocesses share any GPU.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# On some CPUs, XLA's order of summing depends on its threads. It starts one for each of the four
# devices here, so the processes that tests compare with this one must start as many.
os.environ["PJRT_NPROC"] = "4"
jax.config.update("jax_num_cpu_devices", 4)
settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_compilation_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def _full_precision_on_accelerators():
    """Keeps float32 products in float32, as the tests' tolerances assume."""
    if jax.default_backend() != "cpu":
        os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"
        jax.config.update("jax_default_matmul_precision", "highest")


@contextlib.contextmanager
def _cpu_by_default():
    """Makes the CPU the default on every thread of this process, and in any that it starts."""
    previous = jax.config.jax_default_device
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_PLATFORMS", "cpu")
        if jax.default_backend() != "cpu":
            jax.config.update("jax_default_device", jax.devices("cpu")[0])
        try:
            yield
        finally:
            jax.config.update("jax_default_device", previous)


@pytest.fixture(scope="module")
def on_cpu():
    """Pins the rest of a module to the CPU: `pytestmark = pytest.mark.usefixtures("on_cpu")`.

    It is for tests that need four devices, start several processes, or compare trained weights bit
    for bit. `jax.devices()` ignores it, so ask for `jax.devices("cpu")`.
    """
    with _cpu_by_default():
        yield


@pytest.fixture(scope="session")
def real_data():
    """Returns the folder of real data sets, or skips the test."""
    if "JCXR_DATA" not in os.environ:
        pytest.skip("JCXR_DATA names no folder of real films")
    return Path(os.environ["JCXR_DATA"])


@pytest.fixture(scope="session")
def phantoms(tmp_path_factory):
    """Returns a data set of 20 synthetic films, 64 pixels square."""
    folder = tmp_path_factory.mktemp("data") / "phantoms"
    write_phantoms(folder, 20, size=64)
    return folder


@pytest.fixture(scope="session")
def run(tmp_path_factory, phantoms):
    """Returns a run that has finished on `phantoms`, on the CPU. To change it, take `own_run`."""
    folder = tmp_path_factory.mktemp("runs") / "tiny"
    with _cpu_by_default():
        assert main(["train", *TINY, f"--data={phantoms}", f"--workdir={folder}"]) == 0
    return folder


@pytest.fixture
def own_run(run, tmp_path):
    """Returns a copy of `run` for one test."""
    return shutil.copytree(run, tmp_path / "run")


@pytest.fixture
def jcxr_cli(capsys):
    """Returns a function that runs a command in this process, and gives `status`, `out`, `err`."""

    def call(*words):
        capsys.readouterr()
        status = main([str(word) for word in words])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return call
