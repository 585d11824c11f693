"""Cases decoded once, at the network's size, and kept on disk so that memory stays bounded."""

import contextlib
import hashlib
import os
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jcxr.data.case import Case
from jcxr.data.survey import Identity, inspect
from jcxr.imaging.preprocessing import Preprocessing
from jcxr.io.files import replacing


class Record(NamedTuple):
    """A film (S, S) in float32, and its soft uint8 masks (S, S) by structure."""

    image: np.ndarray
    masks: dict[str, np.ndarray]


class Cache:
    """One compressed file for each case. An entry lasts until one of the case's files changes."""

    def __init__(self, folder: Path, preprocessing: Preprocessing) -> None:
        self._folder = folder
        self._preprocessing = preprocessing
        self._keys: dict[str, str] = {}

    def add(self, case: Case) -> Identity:
        """Decodes `case`, unless an earlier process has."""
        self._keys[case.id] = self._key(case)
        path = self._path(case)
        with contextlib.suppress(OSError, EOFError, zipfile.BadZipFile), np.load(path) as entry:
            film, masks = entry["digests"].tolist()
            return Identity(film, masks, entry["thumbnail"])
        pixels, masks, identity = inspect(case)
        with replacing(path) as temporary, temporary.open("wb") as file:
            np.savez_compressed(
                file,
                image=self._preprocessing.image(pixels).astype(np.float16),
                masks=np.array([self._preprocessing.mask(m) for m in masks.values()], np.uint8),
                names=np.array(list(masks), str),
                digests=np.array([identity.film, identity.masks]),
                thumbnail=identity.thumbnail,
            )
        return identity

    def get(self, case: Case) -> Record:
        with np.load(self._path(case)) as entry:
            masks = dict(zip(entry["names"].tolist(), entry["masks"], strict=True))
            return Record(entry["image"].astype(np.float32), masks)

    def _key(self, case: Case) -> str:
        stamps: list[object] = [self._preprocessing, list(case.masks)]
        for path in (str(case.image), *case.masks.values()):
            with contextlib.suppress(OSError):  # Decoding will name the cause.
                status = os.stat(path)
                stamps += [
                    os.path.abspath(path),
                    status.st_size,
                    status.st_mtime_ns,
                    status.st_ctime_ns,
                ]
        return hashlib.sha256(ascii(stamps).encode()).hexdigest()[:32]

    def _path(self, case: Case) -> Path:
        key = self._keys[case.id]
        return self._folder / key[:2] / f"{key}.npz"
