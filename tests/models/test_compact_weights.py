import dataclasses

import numpy as np
import pytest
import safetensors.numpy
from flax.traverse_util import flatten_dict

from jcxr.imaging.structures import Structures
from jcxr.models import compact_weights
from jcxr.models.encoders import pretrained
from jcxr.models.network import Network

QUICK = Network("compact", {}, Structures(("lungs", "heart")), "sigmoid")


@pytest.mark.parametrize(
    ("options", "fits"),
    [({}, True), ({"levels": 5}, True), ({"levels": 3}, False), ({"width": 8}, False)],
)
def test_all_the_bundled_layers_are_used_or_none(options, fits):
    network, file = pretrained.find_weights(dataclasses.replace(QUICK, options=options), "bundled")
    fresh = network.initial_variables(0, 64)
    expected = flatten_dict(fresh["params"], sep="/")
    if fits:
        expected |= safetensors.numpy.load_file(compact_weights.FILE)
    loaded = flatten_dict(pretrained.load(file, network, fresh)["params"], sep="/")
    np.testing.assert_equal(loaded, expected)
    assert {value.dtype.name for value in loaded.values()} == {"float32"}


def test_another_network_in_the_quick_recipe_starts_as_it_usually_does():
    other = dataclasses.replace(QUICK, name="xraynet")
    assert pretrained.find_weights(other, "bundled") == (other, None)
