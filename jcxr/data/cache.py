"""Cases decoded once, at the network's size, and kept on disk so that memory stays bounded."""

import contextlib
import json
import math
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from jcxr.data.case import Case
from jcxr.data.examples import Example
from jcxr.data.survey import Fingerprint
from jcxr.io.files import digest_of, file_state, replacing

_UNREADABLE = OSError, ValueError, SafetensorError, imagecodecs.ZlibngError


class Cache:
    """One file for each case. An entry lasts until one of the case's files changes.

    Args:
        recipe: its text stands for all that `make` does.
    """

    def __init__(
        self, folder: Path, make: Callable[[Case], tuple[Fingerprint, Example]], recipe: object
    ) -> None:
        self._folder, self._make, self._recipe = folder, make, recipe
        self._keys: dict[str, str] = {}

    def add(self, case: Case) -> Fingerprint:
        """Decodes `case`, unless an earlier process has."""
        self._keys[case.id] = self._key(case)
        with contextlib.suppress(*_UNREADABLE):
            return self._read(case)[0]
        return self._write(case)

    def get(self, case: Case) -> Example:
        """A case that a host with another disk added is decoded here too."""
        with contextlib.suppress(*_UNREADABLE):
            return self._read(case)[1]
        self._write(case)
        return self._read(case)[1]

    def _write(self, case: Case) -> Fingerprint:
        identity, (image, masks) = self._make(case)
        parts = {
            "about": _pack(json.dumps([identity.film, identity.masks, list(masks)]).encode()),
            "thumbnail": _pack(identity.thumbnail),
            "image": _pack(image.astype(np.float16, order="C")),
            "masks": _pack(np.array(list(masks.values()), np.uint8), level=1),
        }
        with replacing(self._path(case)) as temporary:
            temporary.write_bytes(safetensors.numpy.save(parts))
        return identity

    def _read(self, case: Case) -> tuple[Fingerprint, Example]:
        packed = safetensors.numpy.load(self._path(case).read_bytes())
        parts = {name: imagecodecs.zlibng_decode(part.tobytes()) for name, part in packed.items()}
        film, masks, names = json.loads(parts["about"])
        pixels = np.frombuffer(parts["image"], np.float16).astype(np.float32)
        image = pixels.reshape(math.isqrt(len(pixels)), -1)
        planes = np.frombuffer(parts["masks"], np.uint8).reshape(len(names), *image.shape)
        identity = Fingerprint(film, masks, np.frombuffer(parts["thumbnail"], np.float16))
        return identity, Example(image, dict(zip(names, planes, strict=True)))

    def _key(self, case: Case) -> str:
        stamps: list[object] = [self._recipe, list(case.masks)]
        for path in (str(case.image), *case.masks.values()):
            stamps += file_state(path)
        return digest_of(stamps)

    def _path(self, case: Case) -> Path:
        key = self._keys.get(case.id) or self._keys.setdefault(case.id, self._key(case))
        return self._folder / key[:2] / key


def clear_cache(folder: Path) -> None:
    """Deletes the entries of a cache, and its folders unless they hold anything else."""
    digit = "[0-9a-f]"
    for pattern in (f"{digit * 2}/{digit * 16}", f"{digit * 2}/.{digit * 32}.part"):
        for path in folder.glob(pattern):
            path.unlink(missing_ok=True)
    for path in (*folder.glob(digit * 2), folder):
        with contextlib.suppress(OSError):
            path.rmdir()


def _pack(content: Any, level: int = 0) -> np.ndarray:
    """Level 0 adds only a checksum. Grey levels would shrink too little to repay the time."""
    return np.frombuffer(zlib.compress(content, level), np.uint8)
