"""Cases decoded once, at the network's size, and kept on disk so that memory stays bounded."""

import contextlib
import hashlib
import json
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from jcxr.data.case import Case
from jcxr.data.survey import Identity, inspect
from jcxr.imaging.preprocessing import Preprocessing
from jcxr.imaging.structures import Structures, mirrored
from jcxr.io.files import file_state, replacing


class Record(NamedTuple):
    """A film (S, S) in float32, and its soft uint8 masks (S, S) by structure."""

    image: np.ndarray
    masks: dict[str, np.ndarray]


class Cache:
    """One file for each case. An entry lasts until one of the case's files changes.

    Only the masks of `structures`, and of their mirror images, are kept.
    """

    def __init__(self, folder: Path, preprocessing: Preprocessing, structures: Structures) -> None:
        self._folder = folder
        self._preprocessing = preprocessing
        self._wanted = sorted({*structures.supervised, *map(mirrored, structures.supervised)})
        self._keys: dict[str, str] = {}

    def add(self, case: Case) -> Identity:
        """Decodes `case`, unless an earlier process has."""
        self._keys[case.id] = self._key(case)
        with contextlib.suppress(OSError, ValueError, SafetensorError, zlib.error):
            return self._read(case)[0]
        pixels, masks, identity = inspect(case)
        names = [name for name in masks if name in self._wanted]
        region = self._preprocessing.region(pixels)
        small = np.array([self._preprocessing.mask(masks[n], region) for n in names], np.uint8)
        parts = {
            "about": _pack(json.dumps([identity.film, identity.masks, names]).encode()),
            "thumbnail": _pack(identity.thumbnail),
            "image": _pack(self._preprocessing.image(pixels, region).astype(np.float16)),
            "masks": _pack(small, level=1),
        }
        with replacing(self._path(case)) as temporary:
            temporary.write_bytes(safetensors.numpy.save(parts))
        return identity

    def get(self, case: Case) -> Record:
        return self._read(case)[1]

    def _read(self, case: Case) -> tuple[Identity, Record]:
        packed = safetensors.numpy.load(self._path(case).read_bytes())
        parts = {name: zlib.decompress(part.data) for name, part in packed.items()}
        (film, masks, names), shape = json.loads(parts["about"]), (self._preprocessing.size,) * 2
        image = np.frombuffer(parts["image"], np.float16).reshape(shape).astype(np.float32)
        planes = np.frombuffer(parts["masks"], np.uint8).reshape(len(names), *shape)
        identity = Identity(film, masks, np.frombuffer(parts["thumbnail"], np.float16))
        return identity, Record(image, dict(zip(names, planes, strict=True)))

    def _key(self, case: Case) -> str:
        stamps: list[object] = [self._preprocessing, self._wanted, list(case.masks)]
        for path in (str(case.image), *case.masks.values()):
            stamps += file_state(path)
        return hashlib.sha256(ascii(stamps).encode()).hexdigest()[:32]

    def _path(self, case: Case) -> Path:
        key = self._keys[case.id]
        return self._folder / key[:2] / key


def _pack(content: Any, level: int = 0) -> np.ndarray:
    """Level 0 adds only a checksum. Grey levels would shrink too little to repay the time."""
    return np.frombuffer(zlib.compress(content, level), np.uint8)
