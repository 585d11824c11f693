import dataclasses

import jax
import numpy as np
import pytest

from jcxr import InputError
from jcxr.imaging.structures import Structures
from jcxr.model_files.reading import read_model
from jcxr.models.network import Network
from jcxr.training.transfer import require_same_architecture, transfer


def test_known_structures_keep_their_weights_and_new_ones_start_fresh(run):
    pretrained = read_model(run)
    options = {"width": 4, "rectify_logits": True}
    network = Network("xraynet", options, Structures(("heart", "nodule")), "softmax")
    fresh = jax.tree.map(
        lambda s: np.full(s, 7.0), network.shapes(32), is_leaf=lambda s: type(s) is tuple
    )
    require_same_architecture(pretrained, network, 32)
    ours, theirs = transfer(pretrained, network, fresh), pretrained.variables
    head = ours["params"]["head"]["kernel"]
    np.testing.assert_array_equal(head[..., 0], theirs["params"]["head"]["kernel"][..., 2])
    assert (head[..., 1:] == 7).all()
    for kind in ("params", "batch_stats"):
        jax.tree.map(
            np.testing.assert_array_equal, ours[kind]["decoder_3"], theirs[kind]["decoder_3"]
        )


def test_another_network_is_refused_with_the_flag_that_fits(run):
    network = Network("xraynet", {"width": 8}, Structures(("heart",)), "sigmoid")
    with pytest.raises(InputError, match=r"--config\.model\.width=4"):
        require_same_architecture(read_model(run), network, 32)


def test_a_head_of_many_pixels_keeps_each_pixels_weights(run):
    def network(*names):
        return Network("compact", {"width": 2, "fold": 2}, Structures(names), "sigmoid")

    old, new = network("lungs", "heart"), network("heart", "clavicles", "nodule")
    variables = old.initial_variables(0, 32)
    variables["params"]["head"]["bias"] = np.arange(1.0, 9)
    pretrained = dataclasses.replace(read_model(run), network=old, variables=variables)
    bias = transfer(pretrained, new, new.initial_variables(0, 32))["params"]["head"]["bias"]
    assert bias.tolist() == [2, 0, 0, 4, 0, 0, 6, 0, 0, 8, 0, 0]
