"""Reads checkpoints of older formats as if they had the newest.

Format 1 has no `format` in its progress JSON. Its checksum, which the earliest checkpoints lack,
does not cover the arrays' names. Its Adam state ends with the step count of a constant schedule.
"""

import zlib
from typing import Any

import jax
import numpy as np

FORMAT = 2


def upgrade_format_1(state: dict[str, Any], record: dict[str, Any]) -> dict[str, Any]:
    """Verifies a checkpoint of format 1, and returns its state as the newest format has it.

    Args:
        state: the stored arrays, in nested dicts and lists.
        record: the stored progress JSON.

    Raises:
        ValueError: if the checkpoint has a checksum that does not match.
    """
    if "checksum" in record and record["checksum"] != _format_1_checksum(state, record):
        raise ValueError("its contents have changed")
    match state["optimiser"]:
        case [clipping, [moments, weight_decay, {"count": _}]]:
            return state | {"optimiser": [clipping, [moments, weight_decay, None]]}
    return state


def _format_1_checksum(state: dict[str, Any], record: dict[str, Any]) -> int:
    names = "step", "seconds", "best_step", "best_score"
    fields = ", ".join(f"{name}={record[name]!r}" for name in names)
    checksum = zlib.crc32(f"Progress({fields})".encode())
    for leaf in jax.tree.leaves([state["params"], state["batch_stats"], state["optimiser"]]):
        checksum = zlib.crc32(np.ascontiguousarray(leaf).data, checksum)
    return checksum
