"""Parses the flags of every command. The docstring of each command below is its help text."""

import argparse
import functools
import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from jcxr.cli import commands
from jcxr.errors import InputError, suggest

_MODEL = "the folder of a run or an ensemble, a .safetensors file, default, or unsupervised"
_LAYOUTS = (
    "jsrt, montgomery, shenzhen, yang, wingspan, via, coco, labelme, cvat, labelmap, dicom-seg, "
    "nifti, slicer, nnunet, rle or reviewed"
)
_LOAD_NETWORKS = ("predict", "train", "evaluate", "study", "ensemble", "export")
_OVERRIDE = "--config."
_MAX_SHARDS = 10_000


class _Parser(argparse.ArgumentParser):
    """Raises one-line errors, and knows its flags so that it can suggest one."""

    def __init__(self, **options: Any) -> None:
        self.flags: list[str] = []
        super().__init__(**options, allow_abbrev=False)

    def add_argument(self, *names: Any, **options: Any) -> argparse.Action:
        self.flags += [name for name in names if name.startswith("--")]
        return super().add_argument(*names, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """Parses a command line.

    Returns:
        The flags, with the command's `name`, its function as `command`, and the config's
        `overrides` by dotted key.

    Raises:
        InputError: if the command line is wrong.
    """
    root = _Parser(
        prog="jcxr", description="Chest X-ray segmentation and the cardiothoracic ratio."
    )
    subparsers = root.add_subparsers(dest="name", required=True, metavar="COMMAND")
    parsers = {}
    for name, add_flags, command in (
        ("predict", _predict, commands.predict),
        ("review", _review, commands.review),
        ("import", _import, commands.import_),
        ("check", _check, commands.check),
        ("train", _train, commands.train),
        ("evaluate", _evaluate, commands.evaluate),
        ("score", _score, commands.score),
        ("study", _study, commands.study),
        ("ensemble", _ensemble, commands.ensemble),
        ("merge", _merge, commands.merge),
        ("export", _export, commands.export),
        ("phantoms", _phantoms, commands.phantoms),
    ):
        about = add_flags.__doc__
        parsers[name] = subparsers.add_parser(name, help=about, description=about)
        parsers[name].set_defaults(command=command)
        add_flags(parsers[name])
        if name in _LOAD_NETWORKS:
            _network(parsers[name])

    name = argv[0] if argv else ""
    words, overrides = _take_overrides(argv) if name in ("train", "study") else (list(argv), {})
    if name in parsers:
        _refuse_unknown_flags(name, words, parsers[name].flags)
    return root.parse_args(words, argparse.Namespace(overrides=overrides))


def _refuse_unknown_flags(command: str, words: Sequence[str], flags: Sequence[str]) -> None:
    for word in itertools.takewhile(lambda word: word != "--", words):
        flag = word.partition("=")[0]
        if word.startswith("--") and flag not in flags:
            raise InputError(f"{command} has no flag {flag}. {suggest(flag, flags)}")


def _take_overrides(argv: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Separates `--config.KEY=VALUE` and `--config.KEY VALUE` from the other words."""
    words, overrides, rest = [], {}, iter(argv)
    for word in rest:
        if not word.startswith(_OVERRIDE):
            words.append(word)
            continue
        key, equals, value = word.removeprefix(_OVERRIDE).partition("=")
        overrides[key] = value if equals else next(rest, "--")
        if overrides[key].startswith("--"):
            raise InputError(f"{word} needs a value. Write {_OVERRIDE}{key}=VALUE.")
    return words, overrides


def _train(parser: _Parser) -> None:
    """Train a model, evaluate it on the test split and write a report. Run it again to resume."""
    add = parser.add_argument
    add("--config", required=True, metavar="NAME[:PRESET]", help="a file, or a name: try compact")
    _data(parser, "without one, a demonstration on phantoms", default=[])
    add("--workdir", type=Path, metavar="RUN", help="default: runs/<config>-<data>")
    _training(parser)


def _study(parser: _Parser) -> None:
    """Compare configs or models in one table, with paired tests. Run it again to resume."""
    add = parser.add_argument
    several: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    _data(parser, "with masks", required=True)
    add("--out", type=Path, required=True, metavar="DIR")
    add("--config", **several, metavar="NAME[:PRESET]", help="each is trained")
    add("--model", **several, help=f"each is tested as it is: {_MODEL}")
    add("--vary", **several, metavar="KEY=A,B", help="train every combination; KEY may be init")
    add("--one-at-a-time", action="store_true", help="change one key, leaving the rest at first")
    add("--folds", type=_between(int, 2, 100), default=0, metavar="K", help="cross-validate")
    text = "train on each site and test on all; a site is a folder, or a value of COLUMN"
    add("--sites", type=str.lower, nargs="?", const="dataset", metavar="COLUMN", help=text)
    text = "also test under shift, rotate, noise, contrast or gamma; with no list, under all"
    optional: dict[str, Any] = {"nargs": "?", "const": [], "action": "extend"}
    add("--robustness", type=_words, **optional, metavar="KIND=AMOUNT,...", help=text)
    add("--split", choices=("val", "test", "all"), default="test", help="default: test")
    metrics = ["dice", "jaccard", "precision", "recall", "hd95"]
    metrics += ["pooled_dice", "mean_dice", "false_alarms", "auc"]
    text = "to print and plot; default: dice, or for lesions, pooled_dice"
    add("--metric", choices=metrics, default="", help=text)
    add("--list", action="store_true", help="only list the members, with their indices")
    add("--member", type=_between(int, 0), metavar="INDEX", help="run only this one")
    _training(parser)


def _ensemble(parser: _Parser) -> None:
    """Combine models into one, and compare it with each of them."""
    add = parser.add_argument
    add("models", nargs="+", metavar="MODEL", help="run folders or .safetensors files")
    add("--out", type=Path, required=True, metavar="DIR", help="a new folder")
    _data(parser, "weights are fitted on its val split", default=[])
    methods = ("and", "or", "mean", "logistic", "dense")
    add("--method", type=str.lower, choices=methods, default="mean", help="default: mean")
    add("--flips", action="store_true", help="have members average over mirror images")
    add("--split", choices=("val", "test", "all"), default="test", help="to score; default: test")


def _predict(parser: _Parser) -> None:
    """Segment films and measure their cardiothoracic ratios. Run it again to resume."""
    add = parser.add_argument
    add("films", type=Path, nargs="+", metavar="FILE_OR_DIR")
    add("--out", type=Path, required=True, metavar="DIR")
    add("--model", default="default", help=_MODEL)
    add("--dicom", action="store_true", help="also write DICOM segmentations and reports")
    text = "as --dicom, and also each film with its outlines as a Secondary Capture"
    add("--secondary-capture", dest="capture", action="store_true", help=text)
    add("--crop", action="store_true", help="also write each film cut to its lungs")
    add("--crop-masked", action="store_true", help="as --crop, with all but the lungs black")
    add("--mask-table", action="store_true", help="write masks as one run-length table, masks.csv")
    text = "also segment what is stated to be lateral, or of another body part or modality"
    add("--no-skip", dest="skip", action="store_false", help=text)
    add("--view", type=str.upper, choices=("PA", "AP"), help="of films whose files do not say")
    add("--no-pictures", dest="pictures", action="store_false", help="keep films out of the report")
    add("--overlays", action="store_true", help="also write each film with its outlines, as a JPEG")
    add("--stages", action="store_true", help="also draw the model's stages, a sheet for each film")
    text = "DICOM keywords to copy into results.csv, such as AccessionNumber"
    add("--keep-tags", type=_words, action="extend", default=[], metavar="A,B", help=text)
    add("--shard", type=_shard, metavar="I/N", help="do only part I, from 0, of N; share one --out")


def _review(parser: _Parser) -> None:
    """Check and correct the results of `predict`, on a page in the browser."""
    add = parser.add_argument
    add("results", type=Path, metavar="RESULTS", help="the --out of predict")
    add(
        "--port",
        type=_between(int, 0, 65535),
        default=0,
        help="on 127.0.0.1; default: any free one",
    )
    add("--no-browser", dest="browser", action="store_false", help="only print the address")


def _merge(parser: _Parser) -> None:
    """Write one table and report from the finished shards of `predict --shard`."""
    parser.add_argument("out", type=Path, metavar="DIR", help="their --out")


def _import(parser: _Parser) -> None:
    """Make a data set folder from a public download, or from a labelling tool's files."""
    add = parser.add_argument
    add("layout", type=str.lower, metavar="LAYOUT", help=_LAYOUTS)
    add("source", type=Path, metavar="SOURCE", help="a folder, or a file for via, coco and cvat")
    add("folder", type=Path, metavar="DIR", help="a new folder; reviewed may add to a data set")
    add("--unlabelled", action="store_true", help="with reviewed, bring the other films along too")
    add("--images", type=Path, metavar="DIR", help="where the films are, if not in SOURCE")
    text = "what labels mean, as in 1=left_lung,2=heart; * is any other, and background drops one"
    add("--labels", type=_words, action="extend", default=[], metavar="OLD=NEW,...", help=text)
    text = "which structures are organs and which lesions, as in liver=organ,nodule=lesion"
    add("--kinds", type=_words, action="extend", default=[], metavar="NAME=KIND,...", help=text)
    add("--test-fold", type=int, choices=(1, 2), default=2, help="of jsrt; default: 2")
    orientations = ("top-down", "bottom-up", "rows-first", "header")
    text = "how NIfTI and NRRD files are stored, where they leave that open"
    add("--orientation", type=str.lower, choices=orientations, help=text)


def _evaluate(parser: _Parser) -> None:
    """Score a model on labelled films."""
    _data(parser, "with masks", required=True)
    parser.add_argument("--model", default="default", help=_MODEL)
    text = "score these checkpoints of the run that --model names, in place of its best model"
    parser.add_argument("--checkpoint", type=_checkpoint, metavar="STEP|latest|all", help=text)
    _scoring(parser, split="test")


def _score(parser: _Parser) -> None:
    """Score predicted masks against true ones."""
    parser.add_argument(
        "predicted", type=Path, metavar="PREDICTED", help="a folder with masks/ or masks.csv"
    )
    parser.add_argument("truth", type=Path, metavar="TRUTH", help="likewise, or a whole data set")
    _scoring(parser, split="all")
    _seed(parser, "splits data that has no split column")


def _check(parser: _Parser) -> None:
    """List every fault in a data set."""
    parser.add_argument("data", type=Path, nargs="+", metavar="DIR")
    _seed(parser, "splits data that has no split column")


def _export(parser: _Parser) -> None:
    """Write a model as one file."""
    parser.add_argument("run", metavar="RUN", help=_MODEL)
    parser.add_argument("file", type=Path, metavar="FILE", help="ends in .safetensors or .onnx")
    add = functools.partial(parser.add_argument, dest="shape_data")
    text = "add an active shape model, learned from the train split of these data sets"
    add("--shape-model", type=Path, nargs="+", metavar="DIR", help=text)
    add("--no-shape-model", action="store_const", const=[], help="leave out the one that it has")


def _phantoms(parser: _Parser) -> None:
    """Write a data set of synthetic chest films."""
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--count", type=_between(int, 1), help="default: 100; of real films, all")
    parser.add_argument("--size", type=_between(int, 32, 1024), default=256, help="default: 256")
    parser.add_argument("--lesions", action="store_true", help="give half the films lesions")
    text = "lay phantoms' bones over the films of these data sets, as pairs for bone suppression"
    parser.add_argument("--ribs-on", type=Path, nargs="+", metavar="DIR", help=text)
    _seed(parser, "decides the chests")


def _data(parser: _Parser, note: str, **options: Any) -> None:
    text = f"a data set folder, or several; {note}"
    parser.add_argument(
        "--data", type=Path, nargs="+", action="extend", metavar="DIR", help=text, **options
    )


def _training(parser: _Parser) -> None:
    parser.epilog = "Any value of the config can be set, as in --config.train.steps=500."
    add = parser.add_argument
    add("--structures", type=_names, default=[], metavar="A,B", help="default: all in the data")
    add("--init", metavar="MODEL", help=f"fine-tune from {_MODEL}")


def _network(parser: _Parser) -> None:
    text = "a Python file with a network of your own, which a model needs; it is run"
    parser.add_argument("--network", action="append", default=[], metavar="FILE.py", help=text)


def _seed(parser: _Parser, text: str) -> None:
    parser.add_argument("--seed", type=_between(int, 0), default=0, help=f"{text}; default: 0")


def _scoring(parser: _Parser, split: str) -> None:
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="DIR")
    add("--split", choices=("train", "val", "test", "all"), default=split, help=f"default: {split}")
    add("--by", type=_names, action="extend", default=[], metavar="COLUMN", help="of cases.csv")
    add("--tolerance", type=_between(float, 0), help="of surface Dice, in mm or pixels; default: 2")


def _words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


def _names(text: str) -> list[str]:
    return _words(text.lower())


def _checkpoint(text: str) -> int | str:
    if text.lower() in ("latest", "all"):
        return text.lower()
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text} is not the number of a step, latest or all")
    return int(text)


def _shard(text: str) -> tuple[int, int]:
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal() and int(index) < int(count) <= _MAX_SHARDS):
        raise argparse.ArgumentTypeError(
            f"{text} is not I/N, with I from 0 to N-1 and N up to {_MAX_SHARDS}, as in 0/8"
        )
    return int(index), int(count)


def _between(kind: type, low: float, high: float = math.inf) -> Any:
    """Returns a parser of numbers of the type `kind`, from `low` to `high`."""

    def number(text: str) -> Any:
        value = kind(text)
        if not (low <= value <= high and math.isfinite(value)):
            raise argparse.ArgumentTypeError(f"{text} is not from {low} to {high}")
        return value

    return number
