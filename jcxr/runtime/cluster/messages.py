"""Serialises the values that processes send each other.

Decoding can build only data, so a message from a stranger runs no code.
"""

import dataclasses
import io
import pickle
import sys
from typing import Any

_NUMPY_CONSTRUCTORS = {
    ("numpy", "dtype"),
    ("numpy", "ndarray"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "scalar"),
}


def encode(value: object) -> bytes:
    """Pickles a value of built-in types, NumPy arrays, and jcxr's dataclasses and named tuples."""
    return pickle.dumps(value, protocol=4)


def decode(message: bytes) -> Any:
    """Unpickles a message from `encode`.

    Raises:
        pickle.UnpicklingError: if it names any other class or function.
    """
    return _DataUnpickler(io.BytesIO(message)).load()


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """Returns a class that only holds data, from a module that is already imported."""
        if (module, name) in _NUMPY_CONSTRUCTORS:
            return super().find_class(module, name)
        found = getattr(sys.modules.get(module), name, None)
        is_jcxr_class = isinstance(found, type) and found.__module__.startswith("jcxr.")
        if is_jcxr_class and (dataclasses.is_dataclass(found) or hasattr(found, "_fields")):
            return found
        raise pickle.UnpicklingError(f"{module}.{name} is not data.")
