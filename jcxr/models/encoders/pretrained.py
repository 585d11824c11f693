"""Starts any network's encoder from pretrained weights, which may decide its architecture."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jcxr.models import compact_weights
from jcxr.models.encoder_decoder import EncoderDecoder
from jcxr.models.encoders import dinov2_weights, imagenet
from jcxr.models.encoders.dinov2 import DINOV2, TRANSFORMER
from jcxr.models.encoders.vit import Backbone
from jcxr.models.layers import Layers
from jcxr.models.network import Network
from jcxr.models.outputs import Variables

# The option in which a network keeps its transformer's architecture.
BACKBONE = "backbone"


def find_weights(network: Network, source: str) -> tuple[Network, Path | None]:
    """Returns `network` with the architecture of its encoder's first weights, and their file.

    Args:
        source: "bundled", or as `imagenet.find` takes it. The file is None for a random start.

    Raises:
        InputError: if the weights cannot be had, or are not those of the network's encoder.
    """
    if source == compact_weights.BUNDLED:
        if network.name == "compact":
            return network, compact_weights.FILE
        source = imagenet.IMAGENET  # Another network has taken the place of the config's own.
    file = imagenet.find(network.encoder, source)
    if not _has_transformer(network):
        return network, file
    if file is None:
        return with_backbone(network, network.options.get(BACKBONE) or {}), None
    is_published = source == imagenet.IMAGENET
    backbone = Backbone() if is_published else dinov2_weights.read_backbone(file.parent)
    dinov2_weights.check(file, backbone)
    return with_backbone(network, backbone.to_options()), file


def with_backbone(network: Network, backbone: Mapping[str, Any] | None) -> Network:
    """Returns `network` with all of `backbone` in its options, if it has a transformer."""
    if backbone is None or not _has_transformer(network):
        return network
    return _with_options(network, backbone=Backbone.from_options(backbone).to_options())


def frozen(network: Network) -> Network:
    """Returns a network with the same variables, whose transformer, if any, gets no gradients."""
    return _with_options(network, frozen=True) if _has_transformer(network) else network


def load(file: Path, network: Network, variables: Variables) -> Variables:
    """Returns a copy of `variables`, with those that are pretrained read from `file`.

    Args:
        file, network: as `find_weights` returned them.
    """
    if file == compact_weights.FILE:
        return compact_weights.load(variables)
    if not _has_transformer(network):
        return imagenet.load(file, network.encoder, variables)
    backbone = Backbone.from_options(network.options.get(BACKBONE))
    params = variables["params"]
    encoder = params["encoder"] | {TRANSFORMER: dinov2_weights.read_parameters(file, backbone)}
    return variables | {"params": params | {"encoder": encoder}}


def _has_transformer(network: Network) -> bool:
    return network.encoder == DINOV2 and isinstance(network.body(Layers()), EncoderDecoder)


def _with_options(network: Network, **options: Any) -> Network:
    return dataclasses.replace(network, options={**network.options, **options})
