import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jcxr.data.batch import Batch
from jcxr.imaging.structures import Structures
from jcxr.models.layers import Layers
from jcxr.models.network import Network
from jcxr.training import devices, optimisers, task
from jcxr.training.trainer import Trainer

NETWORK = Network("xraynet", {"width": 4}, Structures(("lungs", "heart")), "sigmoid")
TASK = task.segmentation(NETWORK, "sigmoid_dice", [])


@pytest.fixture(scope="module")
def variables():
    return jax.device_get(jax.jit(NETWORK.initial_variables, static_argnums=1)(0, 32))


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


def trained(variables, batch, count, steps=1, **options):
    trainer = Trainer(NETWORK, TASK, optax.sgd(0.1), jax.devices()[:count], **options)
    state = trainer.place(trainer.start(variables))
    for _ in range(steps):
        before = state
        state, metrics = trainer.step(state, batch)
        assert all(leaf.is_deleted() for leaf in jax.tree.leaves(before))
    return jax.device_get((state, metrics))


def assert_close(a, b, atol):
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, atol=atol, rtol=1e-5), a, b)


def test_one_device_equals_four_and_state_is_donated(variables, batch):
    one, four = (trained(variables, batch, count, steps=3) for count in (1, 4))
    assert_close(one, four, 1e-5)
    assert (
        np.abs(one[0].params["head"]["kernel"] - variables["params"]["head"]["kernel"]).max() > 1e-3
    )


def test_accumulation_takes_the_mean_gradient_of_its_parts(variables, batch):
    module = NETWORK.module(Layers(train=True))

    @jax.jit
    @jax.grad
    def gradient(params, part):
        logits, _ = module.apply(
            {**variables, "params": params}, part.image, mutable=["batch_stats"]
        )
        return TASK.loss(logits, part).mean()

    halves = [gradient(variables["params"], Batch(*(x[i : i + 4] for x in batch))) for i in (0, 4)]
    expected = jax.tree.map(lambda p, a, b: p - 0.1 * (a + b) / 2, variables["params"], *halves)
    assert_close(trained(variables, batch, 2, parts=2)[0].params, expected, 1e-5)


def test_bfloat16_keeps_float32_state_and_nearly_the_same_loss(variables, batch):
    assert devices.compute_dtype("auto", "cpu") == jnp.float32
    assert (
        devices.compute_dtype("auto", "gpu") == devices.compute_dtype("auto", "tpu") == jnp.bfloat16
    )
    state, metrics = trained(variables, batch, 1, precision="bfloat16")
    assert {leaf.dtype for leaf in jax.tree.leaves(state)} == {np.dtype("float32")}
    exact = trained(variables, batch, 1)[1]["loss"]
    assert 0 < abs(metrics["loss"] - exact) < 0.02 * exact


@pytest.mark.parametrize(("films", "count"), [(8, 4), (6, 3), (17, 1)])
def test_devices_take_equal_shares(films, count):
    assert len(devices.choose(films)) == count


def test_adam_clips_by_the_global_norm_and_decays_kernels_alone():
    """(30, 40) is clipped to (3.6, 4.8), and Adam's first step is -rate * g / (|g| + epsilon)."""
    adam = optimisers.adam(lambda _: 0.1, epsilon=1.2, weight_decay=0.5, clip_norm=6)
    params = {"kernel": jnp.full((1, 1), 2.0), "bias": jnp.full(1, 2.0)}
    grads = {"kernel": jnp.full((1, 1), 30.0), "bias": jnp.full(1, 40.0)}
    updates, _ = adam.update(grads, adam.init(params), params)
    assert updates["kernel"].item() == pytest.approx(-0.1 * (0.75 + 1), rel=1e-4)
    assert updates["bias"].item() == pytest.approx(-0.1 * 0.8, rel=1e-4)
