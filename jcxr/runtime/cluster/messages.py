"""Values as bytes. A message can make only data, so one from a stranger runs no code."""

import dataclasses
import io
import pickle
import sys
from typing import Any

_ARRAYS = {
    ("numpy", "dtype"),
    ("numpy", "ndarray"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "scalar"),
}


def encode(value: object) -> bytes:
    """`value` is made of Python's own types, NumPy arrays, and jcxr's records and named tuples."""
    return pickle.dumps(value, protocol=4)


def decode(message: bytes) -> Any:
    return _DataOnly(io.BytesIO(message)).load()


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in _ARRAYS:
            return super().find_class(module, name)
        kind = getattr(sys.modules.get(module), name, None)
        is_ours = isinstance(kind, type) and kind.__module__.startswith("jcxr.")
        if is_ours and (dataclasses.is_dataclass(kind) or hasattr(kind, "_fields")):
            return kind
        raise pickle.UnpicklingError(f"{module}.{name} is not data.")
