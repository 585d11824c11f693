import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from jcxr.inference.batching import Batcher
from jcxr.ops import platforms


@pytest.mark.parametrize("fails", [False, True])
def test_films_that_wait_for_a_busy_device_share_its_next_batch(fails):
    started, release, batches = threading.Event(), threading.Event(), []

    def program(images):
        started.set()
        release.wait(60)
        batches.append(sorted(images[:, 0, 0].tolist()))
        if fails and len(batches) > 1:
            raise MemoryError
        return 10 * images[:, 0, 0]

    batcher = Batcher([program], batch_size=4)
    with ThreadPoolExecutor(4) as pool:
        results = [pool.submit(batcher, np.full((2, 2), 1))]
        started.wait(60)
        results += [pool.submit(batcher, np.full((2, 2), value)) for value in (2, 3, 4)]
        while len(batcher._waiting) < 3:
            time.sleep(0.01)
        release.set()
    assert batches == [[0, 0, 0, 1], [0, 2, 3, 4]]
    if fails:
        assert [type(result.exception()) for result in results[1:]] == [MemoryError] * 3
    else:
        assert [result.result() for result in results] == [10, 20, 30, 40]


@pytest.mark.parametrize(
    ("platform", "capability", "size", "expected"),
    [
        ("cpu", "", 320, ("float32", 1)),
        ("gpu", "9.0", 320, ("bfloat16", 8)),
        ("gpu", "7.0", 512, ("float32", 4)),
        ("tpu", "", 2048, ("bfloat16", 1)),
    ],
)
def test_each_device_has_a_precision_and_batch(platform, capability, size, expected, monkeypatch):
    device = SimpleNamespace(platform=platform, device_kind="a", compute_capability=capability)
    monkeypatch.setattr(platforms, "default_platform", lambda: platform)
    monkeypatch.setattr(platforms, "prediction_devices", lambda: [device])
    with jax.default_matmul_precision("default"):
        plan = platforms.plan_prediction(device, size)
    assert (plan.dtype, plan.batch_size) == expected
    with jax.default_matmul_precision("highest"):
        assert platforms.plan_prediction(device, size).dtype == "float32"
