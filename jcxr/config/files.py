"""Loads config files. Each is Python with a `get_config(preset)` that returns a `ConfigDict`."""

import runpy
from pathlib import Path

from ml_collections import ConfigDict

from jcxr.errors import InputError, suggest


def shipped() -> dict[str, Path]:
    """Finds the configs that come with jcxr: in the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parents[1]
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.py"))}


def split_spec(spec: str) -> tuple[str, str]:
    """Splits `NAME[:PRESET]` or `FILE.py[:PRESET]` into its two parts."""
    name, colon, preset = spec.rpartition(":")
    return (name, preset) if colon and not preset.endswith(".py") else (spec, "")


def load_spec(spec: str) -> ConfigDict:
    """Loads the config that `NAME[:PRESET]` or `FILE.py[:PRESET]` names."""
    return load(*split_spec(spec))


def load(name: str, preset: str = "") -> ConfigDict:
    """Runs a config file, and returns its config.

    Args:
        name: the path of a `.py` file, or the name of a shipped config.
        preset: one of the file's `PRESETS`, or empty for its usual values.

    Raises:
        InputError: if there is no such config or preset, or the file fails.
    """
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
