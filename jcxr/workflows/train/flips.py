"""Keeps mirror images out of a run whose labels they would put on the wrong side."""

import dataclasses
import logging
import re

from ml_collections import ConfigDict

from jcxr.imaging.structures import mirror_name
from jcxr.models.network import Network
from jcxr.workflows.train.setup import Setup

logger = logging.getLogger(__name__)

_SIDE_WORDS = frozenset({"left", "right", "l", "r", "lt", "rt"})


def without_unsafe_flips(setup: Setup, network: Network) -> Setup:
    """Returns `setup`, with its flips turned off if `network` has a side that they cannot swap."""
    names = sides_that_stay(network)
    if not names or not setup.config.augment.flip:
        return setup
    logger.info(
        "Films are not flipped, since %s names a side. A flip swaps only structures whose names "
        "start with left_ and right_.",
        names[0],
    )
    config = ConfigDict(setup.config.to_dict())
    config.augment.flip = 0.0
    config.predict.average_flips = False
    return dataclasses.replace(setup, config=config)


def sides_that_stay(network: Network) -> list[str]:
    """Lists the structures, heads and classes that name a side, and that a flip would not swap."""
    names = [name for name in network.structures.names if mirror_name(name) == name]
    names += [name for head in network.heads for name in (head.column, *head.classes)]
    return [name for name in names if _SIDE_WORDS.intersection(re.split(r"[\W_]", name.lower()))]
