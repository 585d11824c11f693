"""Config files. Each is Python with a `get_config(preset)` that returns a `ConfigDict`."""

import runpy
from pathlib import Path

from ml_collections import ConfigDict

import jcxr
from jcxr.errors import InputError, suggest


def shipped() -> dict[str, Path]:
    """The configs that come with jcxr: inside the package in a wheel, beside it in a checkout."""
    package = Path(jcxr.__file__).parent
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.py"))}


def split_spec(spec: str) -> tuple[str, str]:
    """`NAME[:PRESET]` or `FILE.py[:PRESET]` as its two parts."""
    name, colon, preset = spec.rpartition(":")
    return (name, preset) if colon and not preset.endswith(".py") else (spec, "")


def load(name: str, preset: str = "") -> ConfigDict:
    """A config from a file's path, or by the name of a shipped one."""
    path = Path(name) if name.endswith(".py") else shipped().get(name)
    if path is None or not path.is_file():
        raise InputError(f"There is no config {name}. {suggest(Path(name).stem, shipped())}")
    try:
        names = runpy.run_path(str(path))
        presets = names.get("PRESETS", ())
        if preset and preset not in presets:
            advice = suggest(preset, presets) if presets else "It lists none in PRESETS."
            raise InputError(f"{name} has no preset {preset!r}. {advice}")
        if "get_config" not in names:
            raise InputError(f"{name} is not a config. Give it a function get_config(preset).")
        config = names["get_config"](preset)
    except InputError:
        raise
    except Exception as error:  # It is the user's code.
        raise InputError(f"{name} raised {type(error).__name__}: {error}") from None
    if not isinstance(config, ConfigDict):
        raise InputError(f"get_config in {name} must return a ConfigDict. Start from defaults().")
    return config
