"""jcxr's side, through the layers, the trainer and the segmenter that users run."""

import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np

from benchmarks.parts.subjects import CONVOLUTIONS, serve
from jcxr.data.batch import Batch
from jcxr.data.case import SplitRule
from jcxr.imaging.preprocessing import Preprocessing
from jcxr.imaging.structures import Structures
from jcxr.inference.network_segmenter import compile_forward
from jcxr.model_files.contents import PredictOptions, TrainedNetwork
from jcxr.models.layers import Layers
from jcxr.models.network import Network
from jcxr.runtime import parallel
from jcxr.runtime.compilation_cache import cache_compilations
from jcxr.training import data_parallel, optimisers, task
from jcxr.training.trainer import Trainer, cpu_options

RNG = np.random.default_rng(0)


def repeating(once, variables):
    def repeat(count):
        """One ahead of the devices, like the training loop."""
        latest = None
        for _ in range(count):
            before, latest = latest, once()
            jax.block_until_ready(before)
        jax.block_until_ready(latest)

    return repeat, sum(x.size for x in jax.tree.leaves(variables["params"]))


def convolution(name, batch):
    side, channels, features, size, stride, dilation = CONVOLUTIONS[name]
    spacing = {"stride": stride, "dilation": dilation}
    layer = Layers(train=True).conv(features, size, **spacing, bias=False, name="conv")
    chosen = data_parallel.choose(batch)
    x = RNG.random((len(chosen), batch // len(chosen), side, side, channels), np.float32)
    variables = layer.init(jax.random.key(0), x[0])

    def both_ways(variables, x):
        y, backward = jax.vjp(layer.apply, variables, x)
        return backward(y)[: 1 + (channels > 1)]  # A film needs no gradient.

    program = jax.pmap(both_ways, in_axes=(None, 0), devices=chosen)
    copies = data_parallel.DataParallel(chosen, batch).replicate(variables)
    placed = copies, jax.pmap(lambda x: x, devices=chosen)(x)
    program = program.lower(*placed).compile(cpu_options(batch * 256**2))
    return repeating(lambda: jax.block_until_ready(program(*placed)), variables)


def build(name, size):
    options = dict(zip(("encoder", "decoder"), name.split(), strict=True))
    network = Network("encoder_decoder", options, Structures(("heart",)), "sigmoid")
    return network, network.initial_variables(0, size)


def step(name, batch, size):
    network, variables = build(name, size)
    films = Batch(
        image=RNG.random((batch, size, size, 1), np.float32),
        masks=RNG.integers(256, size=(batch, 1, size, size), dtype=np.uint8),
        labelled=np.ones((batch, 1), bool),
    )
    adam = optimisers.adam(epsilon=1e-6, weight_decay=0.05, clip_norm=6)
    trainer = Trainer(
        network,
        task.make_task(network, "dice", ()),
        adam,
        data_parallel.choose(batch),
        batch_size=batch,
    )
    state = trainer.place(trainer.start(variables))

    def once():
        nonlocal state
        state, metrics = trainer.step(state, films, 3e-4)
        return metrics

    return repeating(once, variables)


def prediction(name, films, size):
    network, variables = build(name, size)
    model = TrainedNetwork(
        network, variables, Preprocessing(size), PredictOptions(False, False), False, SplitRule()
    )
    forward, image = compile_forward(model), RNG.random((size, size), np.float32)
    pool = ThreadPoolExecutor(parallel.threads())  # As in `jcxr predict`.
    return repeating(lambda: list(pool.map(forward, [image] * films)), variables)


if __name__ == "__main__":
    jax.config.update("jax_platforms", "cpu")
    cache_compilations()
    data_parallel.choose(int(sys.argv[1]))
    serve({"convolution": convolution, "step": step, "prediction": prediction})
