"""Profiles jcxr's step, and times other forms of its parts that an accelerator may prefer.

    python -m benchmarks.step.variants gpu --width 64 --batch 17 --size 350

Each variant replaces one part while the step is traced, or gives XLA an option. It is timed in
turns with the step as it ships, and then those that gain are timed together. They share one
process, so that the GPU's kernels are tuned only once.
"""

import argparse
import collections
import contextlib
import dataclasses
import functools
import statistics
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp
from jax import lax

from benchmarks.step.jax_side import Training
from jcxr.models.layers import Layers
from jcxr.ops import batch_norm, convolution, pooling
from jcxr.runtime.compilation_cache import cache_compilations
from jcxr.training import trainer

_MIN_GAIN = 1.01
_CHANNEL_MULTIPLE = 8  # What tensor cores take.
_convolve, _conv = convolution.convolve, Layers.conv


@dataclasses.dataclass(frozen=True)
class Variant:
    """Holds one change to the step.

    Attributes:
        patches: each is an object, the name of one of its attributes, and a replacement.
        options: for XLA's compiler.
        steps_ahead: how many steps the host may queue.
        is_bound: whether it leaves out work, so that it shows only the most that could be gained.
        uploads: whether each batch comes from the host.
    """

    patches: Sequence[tuple[Any, str, Any]] = ()
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    steps_ahead: int = 1
    is_bound: bool = False
    uploads: bool = True


def autodiff_norm(_: Any, __: Any, x: jax.Array, scale: Any, bias: Any, *___: Any) -> jax.Array:
    """Stands for `batch_norm._normalise_by_batch` on one device, with JAX's own gradient."""
    x32 = x.astype(jnp.float32)
    mean, mean_square = x32.mean((0, 1, 2)), (x32 * x32).mean((0, 1, 2))
    return batch_norm._normalise(x, scale, bias, mean, jnp.maximum(mean_square - mean**2, 0))


def means_in_two_stages(arrays: list[jax.Array], _: Any) -> jax.Array:
    """Stands for `batch_norm._channel_means` on one device, and first sums whole rows."""
    rows = [lax.optimization_barrier(x.mean((0, 1))) for x in arrays]
    return jnp.stack(rows).mean(1)


def select_by_reduction(x: jax.Array, indices: jax.Array, size: tuple[int, ...]) -> jax.Array:
    """Stands for `pooling._select`, as a sum over each window in place of four strided slices."""
    n, h, w, c = indices.shape
    windows = x[:, : 2 * h, : 2 * w].reshape(n, h, 2, w, 2, c)
    corner = jnp.arange(4, dtype=indices.dtype).reshape(2, 1, 2, 1)
    return jnp.where(indices[:, :, None, :, None] == corner, windows, 0).sum((2, 4))


def padded_convolve(x: jax.Array, kernel: jax.Array, *args: Any, **options: Any) -> jax.Array:
    """Stands for `convolution.convolve`, with zero channels that fill up what tensor cores take."""
    more_in, more_out = (-side % _CHANNEL_MULTIPLE for side in kernel.shape[2:])
    x = jnp.pad(x, [(0, 0)] * 3 + [(0, more_in)])
    padded = jnp.pad(kernel, [(0, 0), (0, 0), (0, more_in), (0, more_out)])
    return _convolve(x, padded, *args, **options)[..., : kernel.shape[3]]


def grey_as_product(x: jax.Array, kernel: jax.Array, *args: Any, **options: Any) -> jax.Array:
    """Stands for `convolution.convolve`, with the first layer as a product of nine grey taps."""
    if kernel.shape[:3] != (3, 3, 3):
        return _convolve(x, kernel, *args, **options)
    _, height, width, _ = x.shape
    grey = jnp.pad(x[..., 0], [(0, 0), (1, 1), (1, 1)])
    taps = [grey[:, i : i + height, j : j + width] for i in range(3) for j in range(3)]
    return jnp.stack(taps, -1) @ kernel.sum(2).reshape(9, -1)


def conv_without_bias(layers: Layers, *args: Any, **options: Any) -> Any:
    """Stands for `Layers.conv`. Batch norm undoes nearly every one of X-RayNet's biases."""
    options["bias"] = False
    return _conv(layers, *args, **options)


VARIANTS = {
    "channels padded to 8": Variant([(convolution, "convolve", padded_convolve)]),
    "no biases": Variant([(Layers, "conv", conv_without_bias)]),
    "batch norm by autodiff": Variant([(batch_norm, "_normalise_by_batch", autodiff_norm)]),
    "batch norm's sums in two stages": Variant(
        [(batch_norm, "_channel_means", means_in_two_stages)]
    ),
    "pooling by reduction": Variant([(pooling, "_select", select_by_reduction)]),
    "first layer as a product": Variant([(convolution, "convolve", grey_as_product)]),
    "three steps ahead": Variant(steps_ahead=3),
    "batch on the device": Variant(uploads=False, is_bound=True),
    "no Triton products": Variant(options={"xla_gpu_enable_triton_gemm": False}),
    "channels last throughout": Variant(options={"xla_gpu_force_conv_nhwc": True}),
}


def combined(variants: Sequence[Variant]) -> Variant:
    """Joins variants. Of two that replace the same part, the later wins."""
    return Variant(
        [patch for variant in variants for patch in variant.patches],
        {key: value for variant in variants for key, value in variant.options.items()},
        max(variant.steps_ahead for variant in variants),
    )


def build(variant: Variant, args: argparse.Namespace) -> tuple[Callable[[int], None], float]:
    """Compiles the step of a `variant`, and returns a function that takes steps, and its loss."""
    with contextlib.ExitStack() as stack:
        for owner, name, replacement in variant.patches:
            stack.enter_context(mock.patch.object(owner, name, replacement))
        if variant.options:
            options = dict(variant.options)
            stack.enter_context(mock.patch.object(trainer, "compiler_options", lambda *_: options))
        training = Training(args.platform, args.width, args.batch, args.size)
        if not variant.uploads:
            training.keep_batch_on_device()
        loss = float(training.step()["loss"])
    return functools.partial(training.take_steps, ahead=variant.steps_ahead), loss


def seconds_per_step(take_steps: Callable[[int], None], count: int) -> float:
    """Warms a step up, and times it."""
    take_steps(2)
    start = time.perf_counter()
    take_steps(count)
    return (time.perf_counter() - start) / count


def print_profile(take_steps: Callable[[int], None], count: int, lines: int = 40) -> None:
    """Prints the milliseconds of a step that each of its slowest operations takes."""
    totals: collections.Counter[str] = collections.Counter()
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            take_steps(count)
        profile = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))
        for event in (e for plane in profile.planes for line in plane.lines for e in line.events):
            if operation := dict(event.stats).get("hlo_op"):
                totals[f"{operation} {event.name[:70]}"] += int(event.duration_ns)
    print(f"{totals.total() / count / 1e6:8.3f} ms in {len(totals)} operations")
    for name, nanoseconds in totals.most_common(lines):
        print(f"{nanoseconds / count / 1e6:8.3f} ms {name}", flush=True)


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """Parses the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("platform", choices=("cpu", "gpu"))
    for name, default in (("--width", 64), ("--batch", 17), ("--size", 350), ("--steps", 10)):
        parser.add_argument(name, type=int, default=default)
    parser.add_argument("--only", nargs="+", default=[""], help="words of the variants to time")
    return parser.parse_args(argv)


def main(argv: Sequence[str] | None = None) -> None:
    """Prints the profile, and then a line for each variant as soon as it is timed."""
    args = parse(argv)
    cache_compilations()
    shipped, true_loss = build(Variant(), args)
    print(f"As it ships: {1000 * seconds_per_step(shipped, args.steps):.2f} ms")
    print_profile(shipped, args.steps)

    def gain(name: str, variant: Variant) -> float:
        try:
            take_steps, loss = build(variant, args)
        except jax.errors.JaxRuntimeError as error:  # Not every XLA has every option.
            print(f"{name:34} failed: {str(error)[:100]}", flush=True)
            return 0
        turns = [[seconds_per_step(f, args.steps) for f in (shipped, take_steps)] for _ in range(3)]
        ratio = statistics.median(before / after for before, after in turns)
        milliseconds = 1000 * statistics.median(after for _, after in turns)
        figures = f"{milliseconds:8.2f} ms, {ratio:.3f} times as fast"
        print(f"{name:34}{figures}, and its loss is off by {loss - true_loss:+.5f}", flush=True)
        return ratio

    chosen = [name for name in VARIANTS if any(words in name for words in args.only)]
    gains = {name: gain(name, VARIANTS[name]) for name in chosen}
    winners = [name for name in sorted(gains, key=gains.__getitem__) if gains[name] >= _MIN_GAIN]
    winners = [name for name in winners if not VARIANTS[name].is_bound]
    if len(winners) > 1:
        gain(" + ".join(winners), combined([VARIANTS[name] for name in winners]))


if __name__ == "__main__":
    main()
