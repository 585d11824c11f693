"""Runs every benchmark at a toy size on phantoms. No speed is asserted."""

import argparse
import ast
import functools
import io
import json
import math
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import jax
import nibabel
import numpy as np
import pytest

import jcxr
from benchmarks import faults, feed, forms, gpu, lesions, review, semi, settings, training, trust
from benchmarks.everything import __main__ as everything
from benchmarks.everything import calls
from benchmarks.parts import __main__ as parts
from benchmarks.parts import jax_side as parts_side
from benchmarks.parts import subjects
from benchmarks.predict import __main__ as predict
from benchmarks.predict import pipeline
from benchmarks.race import __main__ as race
from benchmarks.step import __main__ as step
from benchmarks.step import jax_side as step_side
from benchmarks.step import variants
from benchmarks.unsupervised import speed, table
from jcxr.cli import arguments
from jcxr.config.files import load_spec
from jcxr.data.phantoms.dataset import write_phantoms
from jcxr.io.masks import read_mask
from jcxr.models.layers import Layers
from jcxr.models.network import Network
from jcxr.models.xraynet import EncoderBlock
from jcxr.ops.pooling import max_pool
from tests.support import save_masks

pytestmark = pytest.mark.usefixtures("on_cpu")

ROOT = Path(__file__).parents[1]
# The files that a peer's Python runs or imports.
PEER_FILES = [
    *("parts/subjects.py", "parts/torch_side.py", "predict/pipeline.py", "race/nnunet_peer.py"),
    *("race/torch_peer.py", "step/torch_side.py", "torch_setting.py"),
]
TOY_NETWORK = {"width": 2, "levels": 1, "blocks": 1}
TOY_CONFIG = """
import jcxr

def get_config(preset):
    config = jcxr.get_config("compact:quick")
    config.model.update(width=4, levels=1, blocks=1)
    config.data.size = 32
    config.augment.name = "none"
    config.optimiser.update(name="adam", learning_rate=0.015)
    config.train.update(steps=20, batch_size=1, log_every=5)
    return config
"""
# A stand-in for PyTorch's side of `step` or `parts`, which claims 10 seconds for anything.
STAND_IN_SIDE = """
import json, sys

reply = {"seconds": 10, "parameters": PARAMETERS, "flops": 1, "peak_gb": 1, "version": "none"}
for _ in sys.stdin:
    print(json.dumps(reply), flush=True)
"""
# A stand-in for a peer of the race, which copies the true masks.
STAND_IN_PEER = """
import json, pathlib, shutil, sys

course, out = map(pathlib.Path, sys.argv[4:6])
for film in json.loads(course.read_text())["scored"]:
    for name, mask in film["masks"].items():
        path = out / "masks" / name / (film["id"] + ".png")
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(mask, path)
"""


@pytest.fixture(autouse=True)
def _as_a_user_runs_them(monkeypatch):
    monkeypatch.chdir(ROOT)


@pytest.fixture(scope="module", autouse=True)
def _compile_each_model_once():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jcxr, "load", functools.cache(jcxr.load))
        yield


@pytest.fixture(scope="module")
def toy_config(tmp_path_factory):
    """Returns the file of a config whose step compiles in a second."""
    path = tmp_path_factory.mktemp("config") / "toy.py"
    path.write_text(TOY_CONFIG)
    return path


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Returns a folder like `JCXR_DATA`, with one test film in each set and three in Hannover's."""
    folder, phantoms = tmp_path_factory.mktemp("sets"), tmp_path_factory.mktemp("sources") / "films"
    write_phantoms(phantoms, 6, size=160)  # Smaller ones are flagged as thumbnails.
    organs = ("left_lung", "right_lung", "heart")
    views = {"wingspan": ["PA"], "montgomery": ["PA"], "shenzhen": ["PA"]}
    views["hannover"] = ["PA", "AP", "AP"]
    images = iter(sorted((phantoms / "images").iterdir()))
    for name, own_views in views.items():
        (folder / name / "images").mkdir(parents=True)
        rows = ["id,split,view"]
        for view in own_views:
            image = Path(shutil.copy(next(images), folder / name / "images"))
            masks = {organ: read_mask(f"{phantoms}/masks/{organ}/{image.name}") for organ in organs}
            if name == "hannover":
                masks = {"lungs_with_heart": np.any(list(masks.values()), axis=0)}
            save_masks(folder / name, image.stem, masks)
            rows.append(f"{image.stem},test,{view}")
        (folder / name / "cases.csv").write_text("\n".join(rows))
    return folder


@pytest.fixture
def printed(capsys):
    """Returns a function that calls a benchmark's `main`, and gives the lines that it prints."""

    def call(benchmark, *words):
        capsys.readouterr()
        benchmark.main([str(word) for word in words])
        return capsys.readouterr().out.splitlines()

    return call


def stand_in(folder, source):
    """Writes a program that takes the place of a peer's Python, and returns its path."""
    path = folder / "python"
    path.write_text(f"#!{sys.executable}\n{source}")
    path.chmod(0o755)
    return path


def figure(pattern, line):
    """Returns the finite number that stands for `#` where `pattern` matches in `line`."""
    match = re.search(pattern.replace("#", r"(-?[\d,]*\.?\d+|nan|inf)"), line)
    assert match, line
    value = float(match[1].replace(",", ""))
    assert math.isfinite(value), line
    return value


def cells(line):
    return [cell.strip() for cell in line.strip("|").split("|")]


def test_every_benchmark_has_a_test():
    """A benchmark is a `__main__.py`, or any other program that none of those starts."""
    tests = "".join(path.read_text() for path in ROOT.glob("tests/test_benchmarks*.py"))
    missing = []
    for path in (ROOT / "benchmarks").rglob("*.py"):
        is_program = '__name__ == "__main__"' in path.read_text()
        is_helper = path.name != "__main__.py" and path.with_name("__main__.py").exists()
        words = path.relative_to(ROOT / "benchmarks").with_suffix("").parts
        test = "_".join(["test", *words]).removesuffix("___main__")
        if is_program and not is_helper and f"def {test}(" not in tests:
            missing.append(test)
    assert not missing


@pytest.mark.parametrize("name", PEER_FILES)
def test_a_peers_code_needs_no_jcxr(name):
    allowed = {f"benchmarks.{file.removesuffix('.py').replace('/', '.')}" for file in PEER_FILES}
    path = ROOT / "benchmarks" / name
    for file in (path, path.with_name("__init__.py"), ROOT / "benchmarks/__init__.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            modules = [node.module] if isinstance(node, ast.ImportFrom) else []
            if isinstance(node, ast.Import):
                modules = [alias.name for alias in node.names]
            for module in modules:
                assert module in allowed or module.split(".")[0] not in ("jcxr", "benchmarks")


def test_everything(printed):
    lines = printed(everything, "--only", "check", "--sizes", "toy")
    header, _, row = map(cells, lines)
    assert header == ["seconds, GB", "toy"]
    assert row[0] == "`check`" and figure("#,", row[1]) > 0 and figure(", #", row[1]) > 0


def test_the_command_lines_of_everything_parse(tmp_path):
    made = set()
    for job in everything.JOBS.keys() - {"--help"}:
        program, *words = everything.command_line(job, tmp_path, everything.SIZES["usual"])
        if program == "jcxr":
            assert arguments.parse(words).name == words[0]
        else:
            made.add(calls.parse(words[1:]).call)
    assert made == set(calls.CALLS)


def test_the_python_calls_of_everything(printed, phantoms, data, toy_config, tmp_path):
    films = data / "hannover/images"
    assert printed(calls, "load", films) == ["0 films"]
    for call in ("read", "predict", "predict_many"):
        assert printed(calls, call, films) == ["3 films"]
    run = f"--run={tmp_path / 'run'}"
    assert printed(calls, "train", phantoms, f"--config={toy_config}", run) == ["4 films"]
    assert printed(calls, "evaluate", data / "wingspan", run) == ["1 films"]


def test_faults(printed, toy_config):
    signals = "--events=SIGTERM:1", "--kills=0", "--delay=0", "--signals-only"
    run = f"--config={toy_config}", "--config.train.batch_size=2", "--films=10"
    (event,) = printed(faults, *signals, *run)
    assert event.startswith("SIGTERM to process 1") and 0 < figure("after step #", event) < 600
    assert figure("with status #", event) == 128 + signal.SIGTERM


def test_feed(printed, data):
    specs = {"compact:quick": 128, "xraynet:paper": 350}
    lines = printed(feed, data / "wingspan", f"--configs={','.join(specs)}", "--batches=2")
    assert {line.split()[0]: figure("# pixels", line) for line in lines} == specs
    assert all(figure("# films/s", line) > 0 for line in lines)
    assert all(load_spec(spec) for spec in feed.SPECS.split(","))


def test_forms(printed, data):
    header, *lines = printed(forms, data, "--every=3")
    assert header.startswith("1 films")
    least_dice = {line[:26].strip(): float(line[26:].split()[0]) for line in lines}
    assert list(least_dice) == [*forms.EXACT, *forms.ALTERED]
    assert least_dice["16-bit PNG"] == 1 and min(least_dice.values()) > 0.8


@pytest.mark.parametrize("small", [False, True])
def test_the_command_lines_of_gpu_parse(small):
    args = argparse.Namespace(data=["a", "b"], structures="lungs", torch_python="p", small=small)
    words = {words[1]: words[2:] for _, words in gpu.parts(args, "scratch").values()}
    assert variants.parse(words["benchmarks.step.variants"]).platform == ("cpu" if small else "gpu")
    assert step.parse(words["benchmarks.step"]).gpu is not small
    assert race.parse(words["benchmarks.race"]).train_flags == []
    run = arguments.parse(["train", *words["benchmarks.training"]])
    config = load_spec(run.config)
    for key in run.overrides:
        functools.reduce(getattr, key.split("."), config)


def test_gpu(monkeypatch, capsys, tmp_path):
    """Its parts have tests of their own, so here they are one line of Python each."""
    toys = [
        ("A", 60, "print(0); 1 / 0"),
        ("B", 0.1, "import time; time.sleep(60)"),
        ("C", 60, "print(1)"),
    ]
    monkeypatch.setattr(gpu, "parts", lambda *_: {a: (b, ["-c", code]) for a, b, code in toys})
    with pytest.raises(SystemExit) as stop:
        gpu.main(["--data=unused", "--small", f"--out={tmp_path}"])
    assert stop.value.code
    outcomes = re.findall(r"^\((.+), \d+ s\)", capsys.readouterr().out, re.MULTILINE)
    assert outcomes == ["failed", "out of time", "done"]
    assert [(tmp_path / f"{name}.txt").read_text() for name in "ABC"] == ["0\n", "", "1\n"]


def test_a_peer_is_given_its_fastest_setting():
    limits = []

    def run(setting, limit):
        limits.append(limit)
        if setting == "broken":
            raise subprocess.CalledProcessError(1, setting)
        if limit and int(setting) > limit:
            raise subprocess.TimeoutExpired(setting, limit)
        return int(setting)

    assert settings.fastest_process(["5", "broken", "3", "4"], run) == "3"
    assert limits == [None, 5, 5, 3]
    assert (
        settings.variables("bfloat16-kept")
        == {"PEER_SETTING": "bfloat16-kept"} | settings.KEEP_MEMORY
    )


def test_lesions(printed):
    stored = ROOT / "tests/stored"
    model, film = stored / "model-4.safetensors", stored / "with-lesion.png"
    lines = printed(lesions, model, film, "--side=128", "--repeats=1")
    assert len(lines) == 8 and all(figure("# ms", line) >= 0 for line in lines)
    assert lines[-1].startswith("all of predict") and figure("# ms", lines[-1]) > 0


def test_parts(printed, tmp_path):
    peer = stand_in(tmp_path, STAND_IN_SIDE.replace("PARAMETERS", str(7 * 7 * 64)))
    sizes = "--batch=1", "--rounds=1", "--turn=0.001", "--settings=float32"
    (line,) = printed(parts, f"--torch-python={peer}", *sizes, "--only=7x7")
    assert line.startswith("convolution") and figure("with #", line) == 1
    assert figure("films *# ms", line) > 0 and figure("is # times", line) > 1


def test_the_networks_of_parts(monkeypatch, capsys):
    """Even its smallest network would take long to compile, so a toy takes the steps."""
    network, _ = parts_side.build("plain unet", 32)
    assert network.options == {"encoder": "plain", "decoder": "unet"}
    toy = Network("compact", TOY_NETWORK, network.structures, "sigmoid")
    monkeypatch.setattr(parts_side, "build", lambda _, size: (toy, toy.initial_variables(0, size)))
    requests = '[2, "step", "toy", 1, 32]\n[2, "prediction", "toy", 3, 32]\n'
    monkeypatch.setattr(sys, "stdin", io.StringIO(requests))
    subjects.serve({"step": parts_side.step, "prediction": parts_side.prediction})
    training_step, prediction = map(json.loads, capsys.readouterr().out.splitlines())
    assert training_step["parameters"] == prediction["parameters"] > 0
    assert training_step["seconds"] > 0 and prediction["seconds"] > 0


def test_predict(printed, phantoms):
    lines = printed(predict, phantoms / "images", "--kinds=png", "--count=1", "--rounds=1")
    assert [line[10:54].strip() for line in lines] == ["jcxr", "jcxr, first ever"]
    for line in lines:
        assert line.split()[:2] == ["1", "png"]
        assert all(figure(f"# {unit}", line) > 0 for unit in ("s", "films/s", "GB"))


def test_the_limit_of_predict_writes_eight_masks_a_film(phantoms, tmp_path):
    sources = sorted((phantoms / "images").iterdir())[:1]
    films = predict.make_films(sources, tmp_path / "films", "dcm", count=2)
    pipeline.main("bare", str(films), str(tmp_path / "out"))
    masks = list((tmp_path / "out").glob("*/*.png"))
    assert len(masks) == 16 and read_mask(str(masks[0])).shape == (3000, 3000)


def test_race(printed, phantoms, toy_config, tmp_path, monkeypatch):
    monkeypatch.setattr(race.standings, "OURS", ("quick", 20))
    words = [f"--data={phantoms}", "--structures=left_lung,right_lung", f"--out={tmp_path}"]
    words += [f"--peer-python={stand_in(tmp_path, STAND_IN_PEER)}", f"--config={toy_config}"]
    words += ["--entries=quick:20:1,monai:1600", "--seeds=2", "--settings", "float32", "bfloat16"]
    lines = printed(race, *words)
    header, peer, ours = map(cells, lines[:3])
    assert header[:4] == ["entry", "seeds", "seconds", "phantoms lungs"]
    assert peer[:2] == ["monai:1600", "2"] and peer[3:] == ["1.0000 ±0.0000", *["+0.0000"] * 3]
    assert ours[:2] == ["quick:20", "1"] and figure("#", ours[2]) > 0
    assert 0 < figure("#", ours[3]) < 1 and "MISSES" in lines[3]
    assert (tmp_path / "race.png").exists()


@pytest.mark.skipif(not shutil.which("chromium"), reason="no Chromium on PATH")
def test_review(printed, phantoms, run):
    words = f"--model={run}", "--counts=3", "--decisions=1", "--pause=0"
    lines = printed(review, phantoms / "images", *words)
    assert len(lines) == 7 and all(figure("# m?s", line) > 0 for line in lines)


def test_step(printed, tmp_path, monkeypatch):
    """Both sides are stand-ins here, and the next test runs jcxr's."""
    side = stand_in(tmp_path, STAND_IN_SIDE.replace("PARAMETERS", "1"))
    monkeypatch.setattr(sys, "executable", str(side))
    words = "--shapes=1x32", "--rounds=2", "--settings", "float32", "bfloat16-kept"
    product, *lines, verdict = printed(step, *words)
    assert product.startswith("Matrix product") and figure("is # times", verdict) == 1
    names = ["jcxr", "PyTorch, float32", "PyTorch, bfloat16-kept"]
    assert [(line[9:44].strip(), figure("# s", line)) for line in lines] == [(x, 10) for x in names]


@pytest.fixture
def toy_xraynet(monkeypatch):
    """X-RayNet would take long to compile, so it is only traced and a toy takes the steps."""

    def toy(name, options, structures, activation):
        assert Network(name, options, structures, activation).shapes(32)
        return Network("compact", TOY_NETWORK, structures, activation)

    monkeypatch.setattr(step_side, "Network", toy)


def test_jcxrs_side_of_step(toy_xraynet, monkeypatch, capsys):
    side = step.contenders(step.parse([]))["jcxr"]
    assert side.command[1:] == ["-m", step_side.__name__, "cpu"]
    monkeypatch.setattr(sys, "stdin", io.StringIO('[1, "product", 8]\n[2, "step", 2, 1, 32]\n'))
    step_side.main("cpu")
    product, reply = map(json.loads, capsys.readouterr().out.splitlines())
    assert product["seconds"] > 0
    assert all(0 < reply[key] < math.inf for key in ("seconds", "peak_gb", "flops", "parameters"))


@pytest.mark.filterwarnings("ignore:builtin type")
def test_the_variants_of_step(printed, toy_xraynet):
    sizes = "--width=2", "--batch=1", "--size=32", "--steps=1"
    shipped, total, *_, last = printed(variants, "cpu", *sizes, "--only=on the device")
    assert figure("# ms", shipped) > 0 and figure("# operations", total) > 0
    assert last.startswith("batch on the device") and figure(r"off by \+?#", last) == 0


@pytest.mark.parametrize("name", [name for name, x in variants.VARIANTS.items() if x.patches])
def test_a_variant_computes_what_the_step_does(name, monkeypatch):
    """It is checked on one block of X-RayNet, with its pooling and its gradient."""
    block = EncoderBlock(4, Layers(train=True))
    films = np.random.default_rng(0).random((2, 7, 6, 1), np.float32)
    variables = block.init(jax.random.key(0), films.repeat(3, -1))

    def loss(films):
        (features, _), _ = block.apply(variables, films.repeat(3, -1), mutable=True)
        return (max_pool(features)[0] ** 3).mean()

    expected = jax.jit(jax.value_and_grad(loss))(films)
    for patch in variants.VARIANTS[name].patches:
        monkeypatch.setattr(*patch)
    for found, true in zip(jax.jit(jax.value_and_grad(loss))(films), expected, strict=True):
        np.testing.assert_allclose(found, true, atol=1e-4)


def test_training(printed, toy_config):
    (line,) = printed(training, "--films=9", f"--config={toy_config}")
    assert all(figure(f"# {unit}", line) > 0 for unit in ("s", "GB", "films/s"))
    assert 0 <= figure("#% input wait", line) <= 100


def test_trust(printed, data, tmp_path):
    volume = np.random.default_rng(0).uniform(-1000, 400, (16, 16, 16))
    nibabel.save(nibabel.Nifti1Image(volume, np.eye(4)), tmp_path / "ct.nii")
    files = f"--ct={tmp_path / 'ct.nii'}", f"--plot={tmp_path / 'quality.png'}"
    lines = printed(trust, data, "--limit=1", *files)
    flagged = {line[:24].strip(): figure("# of +1 ", line) for line in lines if "quality" in line}
    assert len(flagged) == 14 and flagged["wingspan"] == 0 and flagged["noise"] == 1
    assert -1 <= figure("both: 9 films, Spearman #", "\n".join(lines)) <= 1
    assert (tmp_path / "quality.png").exists()


def test_unsupervised_speed(printed, data):
    header, plain, *rows, agreement = printed(speed, data, "--every=3", "--side=128")
    assert header.endswith("ms at 128 pixels") and plain.split()[-2] == "1"
    assert [row.split()[0] for row in rows] == list(speed.UNSUPERVISED)
    assert all(figure(" #", row) > 0 for row in rows)
    assert 0.9 < figure("mean #", agreement) <= 1


def test_unsupervised_table(printed, data):
    assert len(table.cases_of(data / "wingspan", "test")) == 1
    _, header, _, *rows = map(cells, printed(table, data, "--sets=hannover"))
    assert header[0] == "Hannover, 2 films"
    assert [row[0] for row in rows] == [f"`{name}`" for name in table.UNSUPERVISED]
    for row in rows:
        assert len(row) == len(header) and all(0 <= figure("#", cell) <= 1 for cell in row[1:-1])
    assert figure("#", rows[0][header.index("F-score")]) > 0.7


def test_semi(printed, phantoms, toy_config, tmp_path, monkeypatch):
    toys = {spec: load_spec(str(toy_config)) for spec in ("compact", "compact:semi")}
    toys["compact:semi"].teacher.rounds = 1
    monkeypatch.setattr(jcxr, "get_config", toys.get)
    lines = printed(semi, phantoms, "--out", tmp_path, "--masks=4", "--seeds=1")
    assert [line.partition(": ")[0] for line in lines[::3]] == [
        "compact, few masks",
        "compact, all masks",
        "compact:semi, its other films",
    ]
    assert lines[1].endswith("0% of the gap")
    assert len(list(tmp_path.glob("few/masks/heart/*"))) == 4
    assert not (tmp_path / "rest/masks").exists()
    assert (tmp_path / "arm2-seed0/teacher-1").is_dir()
