"""Fine-tuning: starting from another model's weights, perhaps for other structures."""

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from jcxr.errors import InputError
from jcxr.model_files.contents import TrainedNetwork
from jcxr.models.network import Network, Variables, is_head


def check_fits(donor: TrainedNetwork, network: Network, size: int) -> None:
    """Refuses a donor whose layers, the head aside, are not those of `network`."""

    def body(network: Network) -> dict:
        shapes = flatten_dict(network.shapes(size))
        return {path: shape for path, shape in shapes.items() if not is_head(path[1])}

    if body(donor.network) != body(network):
        ours = {"name": network.name, **network.options}
        theirs = {"name": donor.network.name, **donor.network.options}
        flags = [f"--config.model.{k}={v}" for k, v in theirs.items() if ours.get(k) != v]
        raise InputError(
            "The model given to --init is another network than the config's. "
            f"Use the config that trained it, or add {' '.join(flags)}."
        )


def transfer(donor: TrainedNetwork, network: Network, fresh: Variables) -> Variables:
    """The donor's variables. Outputs that it lacks keep their `fresh` channels of the head."""
    given, theirs = flatten_dict(donor.variables), donor.network.outputs
    variables = {}
    for path, value in flatten_dict(fresh).items():
        if not is_head(path[1]):
            value = given[path]
        elif path in given:
            shared = np.array([name in theirs for name in network.outputs])
            sources = [theirs.index(name) if name in theirs else 0 for name in network.outputs]
            old, new = given[path].reshape(-1, len(theirs)), value.reshape(-1, len(sources))
            value = np.where(shared, old[:, sources], new).reshape(value.shape)
        variables[path] = value
    return unflatten_dict(variables)
