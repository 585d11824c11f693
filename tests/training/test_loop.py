"""Tests the loop as Python code calls it: on any thread, and after JAX has been used."""

import dataclasses
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from tqdm import TMonitor

from jcxr import config as configs
from jcxr.data.examples import Example
from jcxr.errors import Interrupted
from jcxr.imaging.structures import Structures
from jcxr.training import loop
from jcxr.training.checkpoints import kept_steps, read_variables
from jcxr.workflows.train.recipe import Recipe, make_network
from tests.support import chest, picture, until

pytestmark = pytest.mark.usefixtures("on_cpu")

STEPS = 6


class Films:
    """Stands in for a `Dataset` and its cache, with three films in every split."""

    structures = Structures(("heart",))

    @dataclasses.dataclass
    class Film:
        seed: int
        dataset: str = "films"

    def with_masks(self, split):
        return [self.Film(seed) for seed in range(3)]

    def with_labels_alone(self, split):
        return []

    def unmasked_training(self):
        return []

    def fetch(self, film):
        image = picture(film.seed) / np.float32(255)
        return Example(image, {"heart": np.uint8(255) * chest()["heart"]})


def make_job():
    config = configs.load("compact", "")
    config.model.update(width=4, levels=2, blocks=1)
    config.data.size = 32
    config.augment.noise = 0.02
    config.train.update(steps=STEPS, batch_size=2, validate_every=4)
    network = make_network(config, Films.structures)
    return Recipe(config, network, jax.devices("cpu")[:1], None).job(Films(), lambda _: None)


def final_weights(job, workdir):
    loop.train(job, workdir)
    return read_variables(workdir / "checkpoints", STEPS)


def assert_identical(a, b):
    jax.tree.map(lambda x, y: np.testing.assert_array_equal(x, y, strict=True), a, b)


@pytest.fixture(scope="module")
def job():
    return make_job()


@pytest.fixture(scope="module")
def unbroken(job, tmp_path_factory):
    return final_weights(job, tmp_path_factory.mktemp("unbroken"))


def calling_before_step(job, step, action):
    """Returns `job`, changed to call `action` just before it takes `step`."""

    def learning_rate(index):
        if index + 1 == step:
            action()
        return job.learning_rate(index)

    return dataclasses.replace(job, learning_rate=learning_rate)


def raise_keyboard_interrupt():
    raise KeyboardInterrupt


def signal_handlers():
    return [signal.getsignal(number) for number in signal.valid_signals()]


def test_it_trains_on_another_thread(job, unbroken, tmp_path):
    with ThreadPoolExecutor(1) as pool:
        assert_identical(pool.submit(final_weights, job, tmp_path).result(), unbroken)


@pytest.mark.parametrize(
    ("interrupt", "saved_step"),
    [(lambda: signal.raise_signal(signal.SIGINT), 3), (raise_keyboard_interrupt, 2)],
    ids=["signal", "exception"],
)
def test_an_interrupt_saves_stops_and_leaves_nothing_behind(
    interrupt, saved_step, job, unbroken, tmp_path
):
    handlers = signal_handlers()
    threads = set(threading.enumerate())
    with pytest.raises(Interrupted, match=f"Stopped and saved at step {saved_step}"):
        loop.train(calling_before_step(job, 3, interrupt), tmp_path)
    assert kept_steps(tmp_path / "checkpoints") == [saved_step]
    assert_identical(final_weights(job, tmp_path), unbroken)
    assert signal_handlers() == handlers
    # tqdm keeps one daemon thread for all the bars of a process.
    until(lambda: all(isinstance(t, TMonitor) for t in set(threading.enumerate()) - threads))


def test_an_interrupt_with_nothing_new_to_save_passes_through(job, tmp_path):
    with pytest.raises(KeyboardInterrupt) as caught:
        loop.train(calling_before_step(job, 5, raise_keyboard_interrupt), tmp_path)
    assert caught.type is KeyboardInterrupt
    assert kept_steps(tmp_path / "checkpoints") == [4]


def test_x64_mode_changes_no_weight(unbroken, tmp_path):
    jax.config.update("jax_enable_x64", True)
    try:
        weights = final_weights(make_job(), tmp_path)
        assert jax.numpy.zeros(1).dtype == np.float64
    finally:
        jax.config.update("jax_enable_x64", False)
    assert_identical(weights, unbroken)


def test_training_can_be_imported_in_an_event_loop_after_jax_has_started():
    script = """
import asyncio
import jax

async def notebook_cell():
    jax.numpy.zeros(1)
    from jcxr.training import data_parallel, loop
    assert data_parallel.choose_devices(8) == jax.devices()

asyncio.run(notebook_cell())
"""
    subprocess.run([sys.executable, "-c", script], check=True)
