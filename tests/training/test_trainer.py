import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jcxr.data.batch import Batch
from jcxr.imaging.structures import Structures
from jcxr.models.layers import Layers
from jcxr.models.network import Network
from jcxr.training import data_parallel, task
from jcxr.training.trainer import Trainer
from tests.support import box

NETWORK = Network("xraynet", {"width": 4}, Structures(("lungs", "heart")), "sigmoid")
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
    trainer = Trainer(NETWORK, task, optax.sgd(1), jax.devices()[:count], batch_size=8, **options)
    state = trainer.place(trainer.start(variables))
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
    one, three = (trained(variables, batch, count, steps=2, parts=2) for count in (1, 3))
    assert_close(one, three, 1e-5)


def test_so_does_a_loss_that_pools_the_batch(variables, batch):
    network = Network("xraynet", {"width": 4}, Structures(("lesion",)), "softmax")
    pooling = task.make_task(network, "dice_focal_tversky", [])
    lesions = Batch(batch.image, batch.masks[:, :1], batch.labelled[:, :1])
    one, three = (trained(variables, lesions, count, task=pooling) for count in (1, 3))
    assert_close(one, three, 1e-5)


def test_validation_counts_each_film_once_on_any_devices(variables, batch):
    trainers = [
        Trainer(NETWORK, TASK, optax.sgd(1), jax.devices()[:n], batch_size=7) for n in (1, 3)
    ]
    one, three = (t.validate(variables, [films(batch, 0, 7)]) for t in trainers)
    assert three == pytest.approx(one, rel=1e-5)


def test_validation_gives_the_error_of_the_ratio():
    """A heart of 12 columns for one of 10, in a chest of 24. The second film has no true heart."""
    lungs, hearts = box(4, 24, 4, 28), [box(14, 26, 12, right) for right in (24, 22)]
    ours, truth = (np.array([[lungs, heart]] * 2) for heart in hearts)
    batch = Batch(None, 255 * np.uint8(truth), np.array([[True, True], [True, False]]))
    found = TASK.metrics(np.moveaxis(ours - 0.5, 1, -1), batch)["ctr_error"]
    np.testing.assert_allclose(found, [2 / 24, np.nan], rtol=1e-5)


def test_accumulation_takes_the_mean_gradient_of_its_parts(variables, batch):
    module = NETWORK.module(Layers(train=True))

    @jax.jit
    @jax.grad
    def gradient(params, part):
        logits, _ = module.apply(
            {**variables, "params": params}, part.image, mutable=["batch_stats"]
        )
        return TASK.loss(logits, part).mean()

    halves = [gradient(variables["params"], films(batch, i, i + 4)) for i in (0, 4)]
    expected = jax.tree.map(lambda p, a, b: p - 0.1 * (a + b) / 2, variables["params"], *halves)
    assert_close(trained(variables, batch, 2, parts=2)[0].params, expected, 1e-5)


def test_bfloat16_keeps_float32_state_and_nearly_the_same_loss(variables, batch):
    assert data_parallel.compute_dtype("auto", "cpu") == jnp.float32
    assert (
        data_parallel.compute_dtype("auto", "gpu")
        == data_parallel.compute_dtype("auto", "tpu")
        == jnp.bfloat16
    )
    state, metrics = trained(variables, batch, 1, precision="bfloat16")
    assert {leaf.dtype for leaf in jax.tree.leaves(state)} == {np.dtype("float32")}
    exact = trained(variables, batch, 1)[1]["loss"]
    assert 0 < abs(metrics["loss"] - exact) < 0.02 * exact


@pytest.mark.parametrize(("size", "count"), [(8, 4), (6, 3), (17, 4), (5, 3), (1, 1)])
def test_no_device_is_used_that_would_not_shorten_the_step(size, count):
    assert len(data_parallel.choose(size)) == count
