"""Networks by name: this package's, and those in files that the user names.

A model file gives only a name, so it can never choose code to run.
"""

import hashlib
import importlib
import os
import pkgutil
import sys
import types
from pathlib import Path
from typing import Any

import flax.linen as nn

from jcxr import models
from jcxr.errors import InputError, suggest

# The Flax module and the digest of its file, by name.
_added: dict[str, tuple[type[nn.Module], str]] = {}


def add_network(file: str | os.PathLike[str]) -> str:
    """Runs a Python `file` that sets `NETWORK`, and returns that network's name: the file's stem.

    Raises:
        InputError: if the file fails, or has no such network.
    """
    path = Path(file)
    if not path.is_file():
        raise InputError(f"There is no network file {path}. Check the path.")
    if _own(path.stem):
        raise InputError(f"jcxr has a network named {path.stem}. Give {path} another name.")
    source = path.read_bytes()
    if digest(path.stem) != (now := hashlib.sha256(source).hexdigest()[:16]):
        _added[path.stem] = _run(path, source), now
    return path.stem


def find(name: str) -> type[nn.Module]:
    if found := _added[name][0] if name in _added else _own(name):
        return found
    names = [*filter(_own, _modules()), *_added]
    raise InputError(
        f"There is no network {name!r}. {suggest(name, names)} "
        "For one of your own, add --network FILE.py, or call jcxr.add_network."
    )


def digest(name: str) -> str:
    """Of a user's file; empty for a network of jcxr's."""
    return _added[name][1] if name in _added else ""


def _modules() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(models.__path__)]


def _own(name: str) -> Any:
    module = name in _modules() and importlib.import_module(f"{models.__name__}.{name}")
    return getattr(module, "NETWORK", None)


def _run(path: Path, source: bytes) -> type[nn.Module]:
    module = types.ModuleType(f"jcxr_network_{path.stem}")
    module.__file__, sys.modules[module.__name__] = str(path), module  # Dataclasses look there.
    try:
        exec(compile(source, path, "exec"), vars(module))
    except Exception as error:  # It is the user's code.
        raise InputError(f"{path} raised {type(error).__name__}: {error}") from None
    network = getattr(module, "NETWORK", None)
    if not (isinstance(network, type) and issubclass(network, nn.Module)):
        raise InputError(f"{path} has no network. Set NETWORK to its Flax module's class.")
    return network
