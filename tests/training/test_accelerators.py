"""Lowers every shipped config's step for CUDA and TPU, which needs no accelerator."""

import runpy

import jax
import pytest

from jcxr import config as configs
from jcxr.config.files import shipped
from jcxr.imaging.structures import Structures
from jcxr.workflows.train import recipe
from tests.support import chest_batch

pytestmark = pytest.mark.usefixtures("on_cpu")

SPECS = [
    (name, preset)
    for name, path in shipped().items()
    for preset in ("", *runpy.run_path(str(path)).get("PRESETS", ()))
]


@pytest.mark.parametrize(("name", "preset"), SPECS)
def test_the_step_lowers_for_cuda_and_tpu(name, preset):
    config = configs.load(name, preset)
    config.train.precision = "bfloat16"
    names = () if name == "bone_suppression" else ("lungs", "heart")
    network = recipe.make_network(config, Structures(names))
    trainer = recipe.make_trainer(config, network, jax.devices("cpu"), [chest_batch(32)])
    state = trainer.initial_state(network.abstract_variables(config.data.size))
    arguments = trainer.tracing_arguments(state, recipe.blank_batch(config, network, trainer.rows))
    export = jax.export.export(jax.jit(trainer.mapped_step), platforms=("cuda", "tpu"))
    exported = export(*arguments)
    program = exported.mlir_module()
    assert exported.nr_devices == 4
    assert "bf16" in program
    assert "stablehlo.all_reduce" in program
    assert "stablehlo.all_to_all" not in program  # The CPU's own way of adding.
    if name.startswith("xraynet") and preset:  # Random warps, which the paper lacks, do gather.
        assert not any(word in program for word in ("scatter", "stablehlo.gather"))
