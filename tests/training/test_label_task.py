"""Tests film-level heads: their place in each network, their loss, and fine-tuning them."""

import dataclasses
import math
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

from jcxr.data.batch import Batch
from jcxr.data.film_labels import Head
from jcxr.imaging.structures import Structures
from jcxr.models.encoders import pretrained
from jcxr.models.network import Network
from jcxr.models.outputs import Outputs
from jcxr.training.label_task import LabelTask
from jcxr.training.transfer import require_same_architecture, transfer

VIEW = Head("view", ("AP", "PA"))
FINDINGS = Head("findings", ("a", "b", "c"), multilabel=True)
HEART = Structures(("heart",))


def test_the_loss_is_cross_entropy_and_a_missing_value_adds_nothing():
    task = LabelTask(SimpleNamespace(loss=lambda maps, batch: maps), (VIEW, FINDINGS), weight=0.5)
    labels = {
        "view": np.array([[0, 1], [np.nan] * 2], np.float32),
        "findings": np.array([[np.nan] * 3, [1, 0, 1]], np.float32),
    }
    logits = {"view": np.log([[1.0, 3], [1, 3]]), "findings": np.zeros((2, 3))}

    def losses(logits):
        return task.loss(Outputs(np.ones(2), logits), Batch(None, None, None, labels=labels))

    expected = [1 - 0.5 * math.log(3 / 4), 1 + 0.5 * 3 * math.log(2)]
    np.testing.assert_allclose(losses(logits), expected, rtol=1e-6)
    grads = jax.grad(lambda logits: losses(logits).sum())(logits)
    np.testing.assert_allclose(grads["view"], [[0.125, -0.125], [0, 0]], rtol=1e-6)
    np.testing.assert_allclose(grads["findings"], [[0, 0, 0], [-0.25, 0.25, -0.25]])


@pytest.mark.parametrize("name", ["compact", "xraynet", "encoder_decoder", "pdnet", "rngunet"])
def test_heads_leave_a_networks_own_variables_as_they_are(name):
    plain = Network(name, {"width": 4}, HEART, "sigmoid")
    headed = dataclasses.replace(plain, heads=(VIEW, FINDINGS))
    own, all_ = (flatten_dict(each.initial_variables(0, 32)) for each in (plain, headed))
    assert {path[1] for path in all_.keys() - own.keys()} == {"labels_hidden", "head_labels"}
    assert all_["params", "head_labels", "bias"].shape == (5,)
    assert all(np.array_equal(all_[path], value) for path, value in own.items())


def test_fine_tuning_keeps_the_weights_of_each_class_that_stays():
    def network(*heads):
        return Network("compact", {"width": 4, "levels": 2}, HEART, "sigmoid", heads)

    old = SimpleNamespace(network=network(FINDINGS, VIEW))
    old.variables = old.network.initial_variables(0, 32)
    old.variables["params"]["head_labels"]["bias"] = np.arange(1, 6, dtype=np.float32)
    new = network(Head("view", ("AP", "LATERAL", "PA")))
    for each in (new, network()):
        require_same_architecture(old, each, 32)
    params = transfer(old, new, new.initial_variables(1, 32))["params"]
    assert params["head_labels"]["bias"].tolist() == [4, 0, 5]
    assert (
        "head_labels" not in transfer(old, network(), network().initial_variables(1, 32))["params"]
    )


def test_a_transformer_with_heads_is_still_known_for_one():
    network = Network("encoder_decoder", {"encoder": "dinov2"}, HEART, "sigmoid", (VIEW,))
    assert pretrained.frozen(network).options.get("frozen")
