from types import SimpleNamespace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jcxr.data.batch import Batch
from jcxr.imaging.structures import Structures
from jcxr.models.layers import Layers
from jcxr.models.network import Network
from jcxr.ops.platforms import compiler_options, compute_dtype
from jcxr.ops.pooling import max_pool, max_unpool
from jcxr.training import data_parallel, task
from jcxr.training.trainer import Trainer
from tests.support import box

pytestmark = pytest.mark.usefixtures("on_cpu")


class Small(nn.Module):
    """Has what the devices must agree on, batch norm and pooling, and compiles in a moment."""

    outputs: int
    layers: Layers

    @nn.compact
    def __call__(self, films):
        x = nn.relu(self.layers.normed(films, 4, name="first"))
        pooled, indices = max_pool(x)
        y = nn.relu(self.layers.normed(pooled, 4, name="second"))
        return self.layers.conv(self.outputs, name="head")(x + max_unpool(y, indices, x.shape[1:3]))


class SmallNetwork(Network):
    def module(self, layers):
        return Small(len(self.outputs), layers)


NETWORK = SmallNetwork("small", {}, Structures(("lungs", "heart")), "sigmoid")
TASK = task.make_task(NETWORK, "sigmoid_dice", [])


@pytest.fixture(scope="module")
def variables():
    return NETWORK.initial_variables(0, 32)


@pytest.fixture(scope="module")
def batch():
    rng = np.random.default_rng(0)
    # Films of unlike brightness, so that statistics kept to one device would show.
    image = (
        rng.random((8, 32, 32, 1), np.float32)
        * np.arange(1, 9, dtype=np.float32)[:, None, None, None]
    )
    masks = rng.integers(256, size=(8, 2, 32, 32), dtype=np.uint8)
    return Batch(image, masks, np.arange(16).reshape(8, 2) % 3 > 0)


def trained(variables, batch, count, steps=1, task=TASK, **options):
    trainer = Trainer(
        NETWORK, task, optax.sgd(1), jax.devices("cpu")[:count], batch_size=8, **options
    )
    state = trainer.replicate(trainer.initial_state(variables))
    for _ in range(steps):
        before = state
        state, metrics = trainer.step(state, batch, 0.1)
        assert all(leaf.is_deleted() for leaf in jax.tree.leaves(before))
    return jax.device_get((state, metrics))


def films(batch, start, stop):
    return jax.tree.map(lambda x: x[start:stop], batch)


def assert_close(a, b, atol):
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, atol=atol, rtol=1e-5), a, b)


def test_one_device_equals_four_and_state_is_donated(variables, batch):
    one, four = (trained(variables, batch, count, steps=3) for count in (1, 4))
    assert_close(one, four, 1e-5)
    assert (
        np.abs(one[0].params["head"]["kernel"] - variables["params"]["head"]["kernel"]).max() > 1e-3
    )


def test_a_batch_that_the_devices_do_not_divide_gives_the_same_result(variables, batch):
    one, three = (trained(variables, batch, count, steps=2, microbatches=2) for count in (1, 3))
    assert_close(one, three, 1e-5)


def test_a_loss_that_pools_the_batch_ignores_padding(variables, batch):
    network = SmallNetwork("small", {}, Structures(("lesion",)), "softmax")
    pooling = task.make_task(network, "dice_focal_tversky", [])
    lesions = Batch(batch.image, batch.masks[:, :1], batch.labelled[:, :1])
    one, three = (trained(variables, lesions, count, task=pooling) for count in (1, 3))
    assert_close(one, three, 1e-5)


def test_validation_counts_each_film_once_on_any_devices(variables, batch):
    trainers = [
        Trainer(NETWORK, TASK, optax.sgd(1), jax.devices("cpu")[:n], batch_size=7) for n in (1, 3)
    ]
    one, three = (t.validate(variables, [films(batch, 0, 7)]) for t in trainers)
    assert three == pytest.approx(one, rel=1e-5)


def test_validation_skips_examples_that_are_not_valid(variables, batch):
    def validated(examples):
        devices = jax.devices("cpu")[:1]
        trainer = Trainer(NETWORK, TASK, optax.sgd(1), devices, batch_size=len(examples.image))
        return trainer.validate(variables, [examples])

    padded = batch._replace(valid=np.arange(8) < 5)
    assert validated(padded) == pytest.approx(validated(films(batch, 0, 5)), rel=1e-5)


def test_validation_gives_the_error_of_the_ratio():
    """A heart of 12 columns for one of 10, in a chest of 24. The second film has no true heart."""
    lungs, hearts = box(4, 24, 4, 28), [box(14, 26, 12, right) for right in (24, 22)]
    ours, truth = (np.array([[lungs, heart]] * 2) for heart in hearts)
    batch = Batch(None, 255 * np.uint8(truth), np.array([[True, True], [True, False]]))
    found = TASK.metrics(np.moveaxis(ours - 0.5, 1, -1), batch)["ctr_error"]
    np.testing.assert_allclose(found, [2 / 24, np.nan], rtol=1e-5)


def test_accumulation_takes_the_mean_gradient_of_its_microbatches(variables, batch):
    module = NETWORK.module(Layers(train=True))

    @jax.jit
    @jax.grad
    def gradient(params, microbatch):
        logits, _ = module.apply(
            {**variables, "params": params}, microbatch.image, mutable=["batch_stats"]
        )
        return TASK.loss(logits, microbatch).mean()

    halves = [gradient(variables["params"], films(batch, i, i + 4)) for i in (0, 4)]
    expected = jax.tree.map(lambda p, a, b: p - 0.1 * (a + b) / 2, variables["params"], *halves)
    assert_close(trained(variables, batch, 2, microbatches=2)[0].params, expected, 1e-5)


def test_bfloat16_keeps_float32_state_and_nearly_the_same_loss(variables, batch):
    state, metrics = trained(variables, batch, 1, precision="bfloat16")
    assert {leaf.dtype for leaf in jax.tree.leaves(state)} == {np.dtype("float32")}
    exact = trained(variables, batch, 1)[1]["loss"]
    assert 0 < abs(metrics["loss"] - exact) < 0.02 * exact


@pytest.mark.parametrize(("size", "count"), [(8, 4), (6, 3), (17, 4), (5, 3), (1, 1)])
def test_no_device_is_used_that_would_not_shorten_the_step(size, count):
    assert len(data_parallel.choose_devices(size)) == count


@pytest.mark.parametrize(
    ("platform", "dtype"), [("cpu", jnp.float32), ("gpu", jnp.bfloat16), ("tpu", jnp.bfloat16)]
)
def test_precision_and_compiler_options_follow_the_platform(platform, dtype):
    device = SimpleNamespace(platform=platform)
    assert compute_dtype("auto", device) == dtype
    assert compute_dtype("float32", device) == jnp.float32
    assert (compiler_options(device, pixels=1) is None) == (platform != "cpu")


@pytest.mark.parametrize("default", ["name", "device"])
def test_training_takes_the_platform_of_the_users_default_device(default, monkeypatch):
    cpus = jax.devices("cpu")
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    with jax.default_device("cpu" if default == "name" else cpus[0]):
        assert data_parallel.choose_devices(8) == cpus
