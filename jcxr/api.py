"""The functions that `import jcxr` offers.

They check their arguments, and call the same jobs as the command line. Each imports only its own.
"""

import contextlib
import math
import numbers
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from jcxr.errors import InputError, JcxrError, suggest
from jcxr.model_files.locations import DEFAULT, Location, is_bundled

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from jcxr.inference.prediction import Prediction
    from jcxr.methods.bone_suppression import Suppression
    from jcxr.model_files.model import Model
    from jcxr.workflows.evaluate.scoring import Scores
    from jcxr.workflows.train.job import Run

PathLike = str | os.PathLike[str]

_SPLITS = ("train", "val", "test", "all")
# The flags that the jobs' messages name, and that have an argument or a config key here.
_FLAG = re.compile(
    r"(?<![^\s`])--(?:config\.(?=\w)|(?=(?:checkpoint|data|init|out|split|structures|workdir)\b))"
)


@overload
def load(model: Literal["bones"]) -> "Model[Suppression]": ...  # type: ignore[overload-overlap]
@overload
def load(model: PathLike = ...) -> "Model[Prediction]": ...
def load(model: PathLike = DEFAULT) -> "Model[Any]":
    """Opens a model. This runs no code from it.

    Args:
        model: the folder of a run or an ensemble, a `.safetensors` file, or the name of a model
            that comes with jcxr: "default", "bones" or "unsupervised".

    Raises:
        InputError: if there is no such model, or it is damaged.
    """
    from jcxr.model_files.model import Model
    from jcxr.model_files.reading import read_model

    location = _location(model, "model")
    return Model(read_model(location), location)


def get_config(name: PathLike) -> "ConfigDict":
    """Returns a new copy of a config, to be changed and passed to `train`.

    Args:
        name: `NAME[:PRESET]`, such as "compact" or "compact:quick", or `FILE.py[:PRESET]`.

    Raises:
        InputError: if there is no such config or preset.
    """
    from jcxr.config.files import load_spec

    if not isinstance(name, str | os.PathLike):
        raise _wrong("name", name, 'the name of a config, such as "compact:quick", or its file')
    return load_spec(os.path.expanduser(name))


def train(
    config: "ConfigDict | PathLike",
    data: PathLike | Iterable[PathLike] | None = None,
    *,
    workdir: PathLike | None = None,
    structures: str | Iterable[str] | None = None,
    init: "Model[Any] | PathLike | None" = None,
) -> "Run":
    """Trains a model, scores it on the test split and writes a report, as `jcxr train` does.

    The same call resumes a run that was stopped, and returns one that is finished.

    Args:
        config: from `get_config`, or anything that it takes. It is not changed.
        data: a data set folder, or several. With none, the run is a demonstration on phantoms.
        workdir: the run's folder. By default it is `runs/<config>-<data>`.
        structures: the names of those to train. By default, all that the data has masks of.
        init: a model to fine-tune, or anything that `load` takes.

    Raises:
        InputError: if an argument, the config or the data is wrong, or if `workdir` holds a run
            with other settings or data.
        JcxrError: if training cannot go on, as when the loss turns NaN.
    """
    from ml_collections import ConfigDict

    if isinstance(config, str | os.PathLike):
        config = os.path.expanduser(config)
    elif not isinstance(config, ConfigDict):
        raise _wrong("config", config, 'a name such as "compact", or a result of jcxr.get_config')
    folders = [] if data is None else _folders(data)
    folder = None if workdir is None else _path(workdir, "workdir")
    names = _names(structures, "structures")
    start = None if init is None else _location(init, "init")

    from jcxr.workflows.train import job

    with _naming_arguments():
        return job.train(config, data=folders, workdir=folder, structures=names, init=start)


def evaluate(
    model: "Model[Any] | PathLike",
    data: PathLike | Iterable[PathLike],
    *,
    split: str = "test",
    by: str | Iterable[str] | None = None,
    tolerance: float = 2.0,
    checkpoint: int | str | None = None,
    out: PathLike | None = None,
) -> "Scores":
    """Scores a model on labelled films, as `jcxr evaluate` does.

    Test films that the model's run learned from, or whose patients it did, are left out.

    Args:
        model: a model, or anything that `load` takes.
        data: a data set folder, or several.
        split: "train", "val", "test" or "all".
        by: columns of `cases.csv`. The summary is repeated for each of their values.
        tolerance: of surface Dice, in millimetres, or in pixels if the films have no spacing.
        checkpoint: a step, "latest" or "all", to score those checkpoints of the model's run.
        out: a folder for the tables and the report. By default nothing is written.

    Raises:
        InputError: if an argument or the data is wrong. A film that cannot be read raises
            nothing, and is listed in the result's `failures`.
    """
    from jcxr.model_files.model import Model
    from jcxr.workflows.evaluate import job
    from jcxr.workflows.evaluate.scoring import ScoringOptions

    source = model if isinstance(model, Model) else _location(model, "model")
    if not isinstance(split, str) or split not in _SPLITS:
        raise InputError(f"split cannot be {split!r}. {suggest(str(split), _SPLITS)}")
    if not (isinstance(tolerance, numbers.Real) and 0 <= float(tolerance) < math.inf):
        raise _wrong("tolerance", tolerance, "a number from 0 up")
    folders = _folders(data)
    folder = None if out is None else _path(out, "out")
    options = ScoringOptions(split, _names(by, "by"), float(tolerance), pictures=bool(folder))
    steps = _checkpoint(checkpoint)
    with _naming_arguments():
        return job.evaluate(source, folders, folder, options, steps)


def _wrong(argument: str, value: object, wanted: str) -> InputError:
    is_short = value is None or isinstance(value, str | numbers.Number)
    given = repr(value) if is_short else f"a {type(value).__name__}"
    return InputError(f"{argument} cannot be {given}. Give {wanted}.")


def _path(value: object, argument: str) -> Path:
    if not isinstance(value, str | os.PathLike) or value == "":
        raise _wrong(argument, value, "the path of a folder")
    return Path(value).expanduser()


def _folders(data: object) -> list[Path]:
    if isinstance(data, str) or not isinstance(data, Iterable):
        return [_path(data, "data")]
    folders = [_path(each, "data") for each in data]
    if not folders:
        raise InputError("data is empty. Give the path of a data set folder, or a list of them.")
    return folders


def _names(names: object, argument: str) -> list[str]:
    """Reads names that are given as a list, or as one text with commas."""
    if names is None:
        return []
    if isinstance(names, str):
        names = names.split(",")
    listed: list[Any] = list(names) if isinstance(names, Iterable) else [names]
    for name in listed:
        if not isinstance(name, str):
            raise _wrong(argument, name, "a list of names")
    return [name.strip().lower() for name in listed if name.strip()]


def _location(model: object, argument: str) -> Location:
    from jcxr.model_files.model import Model

    if isinstance(model, Model):
        return model.location
    if not isinstance(model, str | os.PathLike) or model == "":
        raise _wrong(argument, model, 'the model of a run (run.model), its path, or "default"')
    return model if is_bundled(model) else Path(model).expanduser()


def _checkpoint(checkpoint: object) -> int | str | None:
    if checkpoint is None or (isinstance(checkpoint, str) and checkpoint in ("latest", "all")):
        return checkpoint
    if not str(checkpoint).isdecimal():
        raise _wrong("checkpoint", checkpoint, 'the number of a step, "latest" or "all"')
    return int(str(checkpoint))


@contextlib.contextmanager
def _naming_arguments() -> Iterator[None]:
    """Makes errors name arguments and config keys, where they would name the flags for those."""
    try:
        yield
    except JcxrError as error:
        message = re.sub(r"--split (all)\b", r'split="\1"', str(error))
        error.args = (_FLAG.sub(lambda flag: flag[0].removeprefix("--"), message),)
        raise
