import jax
import numpy as np
from flax.traverse_util import flatten_dict

from jcxr.imaging.structures import Structures
from jcxr.models.network import Network


def shapes(decoder, **options):
    options = {"encoder": "resnet18", "decoder": decoder, **options}
    found = Network("encoder_decoder", options, Structures(("lesion",)), "softmax").shapes(64)
    return flatten_dict(found["params"]["decoder"], sep="/")


def test_each_node_sees_all_the_earlier_ones_of_its_level():
    skips = {name: shape[2] for name, shape in shapes("unetpp").items() if "_skip" in name}
    levels = {16: [256], 8: [128, 256], 4: [64, 128, 192], 2: [64, 96, 128, 160]}
    assert skips == {
        f"up_{stride}_{n}_skip/kernel": channels
        for stride, widths in levels.items()
        for n, channels in enumerate(widths)
    }


def test_gates_and_pooling_are_added_and_fine_levels_can_be_left_out():
    layers = shapes("psp_attention_unetpp", finest=4)
    assert sum(name.endswith("psi/kernel") for name in layers) == 6
    assert layers["up_16_0_below/kernel"][2] == 512 + 4 * 128


def test_the_bone_network_has_16_blocks_of_64_filters():
    found = Network("resnet_bs", {}, Structures(()), "image").shapes(16)["params"]
    leaves = jax.tree.leaves(found, is_leaf=lambda x: isinstance(x, tuple))
    assert sum(map(np.prod, leaves)) == 33 * (9 * 64 * 64 + 64) + (9 * 64 + 64) + (9 * 64 + 1)
