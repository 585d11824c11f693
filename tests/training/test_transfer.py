import jax
import numpy as np
import pytest

from jcxr import InputError
from jcxr.imaging.structures import Structures
from jcxr.inference.model_file import read_model
from jcxr.models.network import Network
from jcxr.training.transfer import check_fits, transfer


def test_known_structures_keep_their_weights_and_new_ones_start_fresh(run):
    donor = read_model(run)
    options = {"width": 4, "rectify_logits": True}
    network = Network("xraynet", options, Structures(("heart", "nodule")), "softmax")
    fresh = jax.tree.map(
        lambda s: np.full(s, 7.0), network.shapes(32), is_leaf=lambda s: type(s) is tuple
    )
    check_fits(donor, network, 32)
    ours, theirs = transfer(donor, network, fresh), donor.variables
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
        check_fits(read_model(run), network, 32)
