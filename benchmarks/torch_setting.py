"""Applies, within a peer's process, the setting that `benchmarks.settings` has given it."""

import os
from collections.abc import Callable
from typing import Any

import torch

WORDS = os.environ.get("PEER_SETTING", "float32").split("-")


def autocast(device: str = "cpu") -> torch.autocast:
    """Returns the context in which a network runs at the setting's precision."""
    return torch.autocast(device, torch.bfloat16, enabled="bfloat16" in WORDS)


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Returns `function` under `torch.compile`, with or without CUDA graphs, or else as it is."""
    if "compiled" not in WORDS:
        return function
    mode = "reduce-overhead" if "graphed" in WORDS else "default"
    return torch.compile(function, mode=mode, dynamic=False)
