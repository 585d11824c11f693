"""Caches decoded examples on disk, at the network's input size, so that memory stays bounded."""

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
from jcxr.data.fingerprints import Fingerprint
from jcxr.io.files import atomic_path, digest_of, file_state

_READ_ERRORS = OSError, ValueError, SafetensorError, imagecodecs.ZlibngError


class Cache:
    """Keeps each case's example in a file, until one of the case's own files changes.

    A missing or damaged entry is made again. Images are stored in float16.

    Args:
        folder: where the entries go.
        make: decodes a case.
        recipe: plain values that determine all that `make` does. Their repr is part of each key.
    """

    def __init__(
        self, folder: Path, make: Callable[[Case], tuple[Fingerprint, Example]], recipe: object
    ) -> None:
        self._folder = folder
        self._make = make
        self._recipe = recipe
        self._keys: dict[str, str] = {}

    def derived(self, make: Callable[[Case], tuple[Fingerprint, Example]], name: object) -> "Cache":
        """Returns a cache in the same folder, for examples that `make` builds on this one's.

        Args:
            name: plain values that determine what `make` adds.
        """
        return Cache(self._folder, make, (self._recipe, name))

    def add(self, case: Case) -> Fingerprint:
        """Caches a case, unless an earlier process has, and returns its fingerprint."""
        self._keys[case.id] = self._key(case)
        with contextlib.suppress(*_READ_ERRORS):
            fingerprint, _ = self._read(case)
            return fingerprint
        return self._write(case)

    def get(self, case: Case) -> Example:
        """Returns a case's example, and caches it first if this disk lacks it.

        That happens when a host with a disk of its own added the case.
        """
        try:
            _, example = self._read(case)
        except _READ_ERRORS:
            self._write(case)
            _, example = self._read(case)
        return example

    def _write(self, case: Case) -> Fingerprint:
        fingerprint, example = self._make(case)
        about = [fingerprint.film, fingerprint.masks, list(example.masks)]
        fields = {
            "about": _pack(json.dumps(about).encode()),
            "thumbnail": _pack(fingerprint.thumbnail),
            "image": _pack(example.image.astype(np.float16, order="C")),
            "masks": _pack(np.array(list(example.masks.values()), np.uint8), level=1),
        }
        if example.target is not None:
            fields["target"] = _pack(np.ascontiguousarray(example.target))
        with atomic_path(self._path(case)) as temporary:
            temporary.write_bytes(safetensors.numpy.save(fields))
        return fingerprint

    def _read(self, case: Case) -> tuple[Fingerprint, Example]:
        packed = safetensors.numpy.load(self._path(case).read_bytes())
        fields = {name: imagecodecs.zlibng_decode(x.tobytes()) for name, x in packed.items()}
        film_digest, masks_digest, names = json.loads(bytes(fields["about"]))
        thumbnail = np.frombuffer(fields["thumbnail"], np.float16)
        pixels = np.frombuffer(fields["image"], np.float16).astype(np.float32)
        image = pixels.reshape(math.isqrt(len(pixels)), -1)
        planes = np.frombuffer(fields["masks"], np.uint8).reshape(len(names), *image.shape)
        masks = dict(zip(names, planes, strict=True))
        target = None
        if "target" in fields:
            target = np.frombuffer(fields["target"], np.uint8).reshape(image.shape)
        return Fingerprint(film_digest, masks_digest, thumbnail), Example(image, masks, target)

    def _key(self, case: Case) -> str:
        """Digests the recipe, and the path, size and times of each of the case's files."""
        paths = [str(case.image), *case.masks.values()]
        if case.target:
            paths.append(case.target)
        facts: list[object] = [self._recipe, list(case.masks)]
        for path in paths:
            facts += file_state(path)
        return digest_of(facts)

    def _path(self, case: Case) -> Path:
        if case.id not in self._keys:
            self._keys[case.id] = self._key(case)
        key = self._keys[case.id]
        return self._folder / key[:2] / key


def clear_cache(folder: Path) -> None:
    """Deletes the entries of a cache, and its folders unless they hold anything else."""
    digit = "[0-9a-f]"
    subfolders = digit * 2
    entries = f"{subfolders}/{digit * 16}"
    unfinished_entries = f"{subfolders}/.{digit * 32}.part"
    for path in (*folder.glob(entries), *folder.glob(unfinished_entries)):
        path.unlink(missing_ok=True)
    for path in (*folder.glob(subfolders), folder):
        with contextlib.suppress(OSError):
            path.rmdir()


def _pack(content: Any, level: int = 0) -> np.ndarray:
    """Wraps a buffer in a zlib stream, as a uint8 array.

    Level 0 adds only a checksum. Grey levels would shrink too little to repay the time.
    """
    return np.frombuffer(zlib.compress(content, level), np.uint8)
