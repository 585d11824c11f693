"""The model that `jcxr.load` returns."""

import io
import os
import threading
import uuid
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from jcxr.data.film_checks import without_checks
from jcxr.errors import InputError
from jcxr.inference.context import FilmContext
from jcxr.io.reader import FilmSource, read
from jcxr.model_files.building import Builder, Predictor
from jcxr.model_files.contents import Ensemble, StoredModel, TrainedNetwork
from jcxr.model_files.locations import Location, is_bundled
from jcxr.models import catalogue
from jcxr.runtime import forks
from jcxr.runtime.parallel import map_in_order

# A process pool sends a model again with every task. It is compiled only the first time.
_MAX_UNPICKLED = 4
_unpickled: dict[uuid.UUID, "Model[Any]"] = {}


class Model[Result]:
    """Predicts from films. Get one from `jcxr.load`, or as the `model` of a run.

    It is compiled on first use, and may be called from several threads. It can be pickled, and
    works in the workers of a DataLoader or of `multiprocessing`, however they were started.

    Attributes:
        location: the name of a bundled model, or else the absolute path that it was read from.
        stored: its weights and settings.
    """

    def __init__(
        self, stored: StoredModel, location: Location, predictor: Predictor | None = None
    ) -> None:
        self.stored = stored
        self.location: str | Path = (
            str(location) if is_bundled(location) else Path(os.path.abspath(location))
        )
        self._predictor = predictor
        self._lock = threading.Lock()
        self._fresh_process = forks.FreshProcess()
        self._token = uuid.uuid4()

    @property
    def structures(self) -> tuple[str, ...]:
        """Returns the names of what it segments, without unions. Bone suppression has none."""
        return self.stored.structures.names

    @property
    def lesions(self) -> tuple[str, ...]:
        """Returns those of `structures` that a chest may lack."""
        return self.stored.structures.lesions

    @property
    def labels(self) -> dict[str, tuple[str, ...]]:
        """Returns the classes of each column of `cases.csv` that it predicts for a whole film."""
        return {head.column: head.classes for head in without_checks(self.stored.heads)}

    @property
    def model_labelled(self) -> tuple[str, ...]:
        """Returns those of `structures` that it learned from a model's outlines alone."""
        return self.stored.model_labelled

    def predict(self, film: FilmSource) -> Result:
        """Segments one film, measures its CTR, and flags it if the result is not to be trusted.

        Args:
            film: a path, bytes or a binary file object, a NumPy array, a PIL image, a pydicom
                `Dataset` or a `Film`. See `jcxr.read`.

        Returns:
            A `Prediction` or, from a model that suppresses bones, a `Suppression`.

        Raises:
            InputError: if `film` cannot be read as one film.
        """
        film = read(film)
        if forks.is_forked_from_jax():
            return self._fresh_process.call(self.predict, film)
        result: Any = self.compiled().predict(FilmContext(film))
        return result

    def predict_many(self, films: Iterable[FilmSource]) -> Iterator[Result]:
        """Yields what `predict` gives for each of `films`, in order, using all cores or devices.

        Only a few films are read ahead, so `films` may be a generator of any length.

        Args:
            films: anything that `predict` takes, one after another, or an array (N, H, W).

        Raises:
            InputError: at once if `films` is one film or a folder. A film that cannot be read
                raises in its turn, after the results before it.
        """
        _require_several(films)
        return map_in_order(self.predict, map(_snapshot, films))

    def compiled(self) -> Predictor:
        """Returns the model's pipeline or bone suppressor, which is compiled once."""
        with self._lock:
            if self._predictor is None:
                self._predictor = Builder().predictor(self.stored)
            return self._predictor

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self._token, self.stored, self.location, _network_files(self.stored))

    def __repr__(self) -> str:
        return f"Model({os.fspath(self.location)!r}, structures={self.structures})"


def _unpickle(
    token: uuid.UUID, stored: StoredModel, location: Location, network_files: list[Path]
) -> Model[Any]:
    """Rebuilds a pickled model, or returns the copy that this process has made of it lately."""
    for file in network_files:
        catalogue.add_network(file)
    model = _unpickled.setdefault(token, Model(stored, location))
    for oldest in list(_unpickled)[:-_MAX_UNPICKLED]:
        _unpickled.pop(oldest, None)
    return model


def _network_files(model: StoredModel | None) -> list[Path]:
    """Lists the files of the users' own networks that `model` and its parts need."""
    if isinstance(model, Ensemble):
        return [file for member in model.members for file in _network_files(member)]
    if not isinstance(model, TrainedNetwork):
        return []
    own = catalogue.source_file(model.network.name)
    parts = _network_files(model.lung_model) + _network_files(model.bone_model)
    return [own, *parts] if own else parts


def _require_several(films: object) -> None:
    """Refuses what would be iterated as characters, lines, keys or rows of pixels."""
    if isinstance(films, str | os.PathLike):
        raise InputError(
            f"predict_many takes several films, and not the one path {films}. For a folder, pass "
            f"sorted(Path({os.fspath(films)!r}).iterdir()). For one film, call predict."
        )
    if isinstance(films, Mapping):
        raise InputError("predict_many was given a mapping. Pass its values().")
    shape = tuple(getattr(films, "shape", ()))
    is_one_picture = len(shape) == 2 or (len(shape) == 3 and shape[-1] <= 4)
    is_one_file = isinstance(films, bytes | bytearray | io.IOBase) or hasattr(films, "PixelData")
    if is_one_picture or is_one_file or not isinstance(films, Iterable):
        raise InputError(
            f"predict_many takes a list or other iterable of films, and not one "
            f"{type(films).__name__}. For one film, call predict."
        )


def _snapshot(film: FilmSource) -> FilmSource:
    """Reads at once what a generator might close or change before a thread gets to it."""
    return film if isinstance(film, str | bytes | os.PathLike) else read(film)
