"""Finds networks by name: those of this package, and those in files that the user has added.

A model file holds only its network's name, so it can never choose code to run.
"""

import hashlib
import importlib
import os
import pkgutil
import sys
import types
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from jcxr import models
from jcxr.errors import InputError, suggest

if TYPE_CHECKING:
    import flax.linen as nn


class _AddedNetwork(NamedTuple):
    """Holds a user's Flax module, with the digest and the path of its file."""

    module: "type[nn.Module]"
    digest: str
    path: Path


_added: dict[str, _AddedNetwork] = {}


def add_network(file: str | os.PathLike[str]) -> str:
    """Runs a Python file that defines a network, so that configs and model files can name it.

    The file is run again only if its contents have changed.

    Args:
        file: the path of a file that sets `NETWORK` to a Flax module's class, as described in
            `jcxr.models.network`.

    Returns:
        The network's name, which is the file's stem.

    Raises:
        InputError: if `file` is not the path of a readable file, if the file fails or sets no
            `NETWORK`, or if it is named as one of jcxr's own networks.
    """
    try:
        path = Path(file)
    except TypeError:
        given = f"the class {file.__name__}" if isinstance(file, type) else type(file).__name__
        raise InputError(
            f"add_network takes the path of a Python file, not {given}. Put the network in a file "
            "that sets NETWORK to its Flax module's class, and pass that file's path."
        ) from None
    if not os.path.isfile(path):
        raise InputError(f"There is no network file {path}. Check the path.")
    name = path.stem
    if _built_in(name):
        raise InputError(f"jcxr has a network named {name}. Give {path} another name.")
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check its access.") from None
    absolute_path = path.parent.resolve() / path.name
    new_digest = hashlib.sha256(source).hexdigest()[:16]
    module = _added[name].module if digest(name) == new_digest else _run(path, source)
    _added[name] = _AddedNetwork(module, new_digest, absolute_path)
    return name


def find(name: str) -> "type[nn.Module]":
    """Returns the Flax module's class for the network called `name`.

    Raises:
        InputError: if there is no such network.
    """
    if name in _added:
        return _added[name].module
    if module := _built_in(name):
        return module
    names = [*filter(_built_in, _module_names()), *_added]
    raise InputError(
        f"There is no network {name!r}. {suggest(name, names)} "
        "For one of your own, add --network FILE.py, or call jcxr.add_network."
    )


def digest(name: str) -> str:
    """Returns a hash of the file of a network that the user added, or "" for any other name."""
    return _added[name].digest if name in _added else ""


def source_file(name: str) -> Path | None:
    """Returns the absolute path of a network that the user added, or None for any other name.

    Its folder is resolved. A file that is itself a symbolic link keeps the link's name, so that
    `add_network(source_file(name))` always gives `name` again.
    """
    return _added[name].path if name in _added else None


def _module_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(models.__path__)]


def _built_in(name: str) -> "type[nn.Module] | None":
    """Returns jcxr's own network called `name`, if there is one."""
    if name not in _module_names():
        return None
    return getattr(importlib.import_module(f"{models.__name__}.{name}"), "NETWORK", None)


def _run(path: Path, source: bytes) -> "type[nn.Module]":
    """Runs `source` as a new Python module, and returns its `NETWORK`."""
    import flax.linen as nn  # A cached program predicts without it.

    module = types.ModuleType(f"jcxr_network_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # Dataclasses look for their module there.
    try:
        exec(compile(source, path, "exec"), vars(module))
    except Exception as error:  # The user's code may raise anything.
        raise InputError(f"{path} raised {type(error).__name__}: {error}") from None
    network = getattr(module, "NETWORK", None)
    if not (isinstance(network, type) and issubclass(network, nn.Module)):
        raise InputError(f"{path} has no network. Set NETWORK to its Flax module's class.")
    return network
