import concurrent.futures
import io
import itertools
import multiprocessing
import operator
import pickle
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image

import jcxr
from jcxr.data.phantoms.radiograph import make_phantom
from jcxr.ops import platforms
from jcxr.runtime import parallel
from tests.support import rows_of, summary_of

pytestmark = pytest.mark.usefixtures("on_cpu")

STORED = Path(__file__).parent / "stored"
DATA, FILM = STORED / "dataset-1", STORED / "with-lesion.png"


@pytest.fixture(scope="module")
def model():
    return jcxr.load(STORED / "model-1.safetensors")


def small_config():
    config = jcxr.get_config("compact:quick")
    config.model.update(width=8, levels=2, blocks=1, fold=2)
    config.data.size = 32
    config.train.update(steps=60, batch_size=2, validate_every=20, validation_films=1)
    return config


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("api") / "run"
    return jcxr.train(small_config(), data=[DATA], workdir=str(workdir))


def test_a_run_gives_what_its_folder_holds_and_prints_nothing(trained, capfd):
    config = small_config()
    again = jcxr.train(config, DATA, workdir=trained.workdir)
    assert again.summary == trained.summary == summary_of(trained.workdir)
    assert config == small_config()
    saved = jcxr.load(trained.workdir).predict(FILM)
    np.testing.assert_equal(trained.model.predict(FILM).probabilities, saved.probabilities)
    assert tuple(capfd.readouterr()) == ("", "")


def test_the_command_line_takes_up_a_run_from_python(trained, jcxr_cli):
    values = "width=8", "levels=2", "blocks=1", "fold=2"
    flags = [f"--config.model.{value}" for value in values]
    values = "steps=60", "batch_size=2", "validate_every=20", "validation_films=1"
    flags += [f"--config.train.{value}" for value in values]
    flags += ["--config=compact:quick", "--config.data.size=32"]
    result = jcxr_cli("train", *flags, "--data", DATA, "--workdir", trained.workdir)
    assert (result.status, "complete already" in result.err) == (0, True)


def test_evaluate_gives_what_the_command_writes(trained, tmp_path, jcxr_cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scores = jcxr.evaluate(trained.model, data=[DATA], split="all", by="view")
    assert list(tmp_path.iterdir()) == []
    flags = "--model", trained.workdir, "--data", DATA, "--split=all", "--by=view", "--out=out"
    assert jcxr_cli("evaluate", *flags).status == 0
    assert scores.summary == summary_of(tmp_path / "out")
    written = rows_of(tmp_path / "out/scores.csv")
    assert [list(row) for row in scores.rows] == [list(row) for row in written]
    dice = [float(row["dice"]) for row in written]
    assert [row["dice"] for row in scores.rows] == pytest.approx(dice, abs=1e-6)


def test_a_model_in_memory_is_not_scored_on_what_it_learned(trained, tmp_path):
    data = shutil.copytree(DATA, tmp_path / "data")
    table = (data / "cases.csv").read_text()
    (data / "cases.csv").write_text(table.replace(",train,", ",test,"))
    assert jcxr.evaluate(pickle.loads(pickle.dumps(trained.model)), data).summary["cases"] == 2


def test_all_checkpoints_are_scored_in_one_table(trained, tmp_path, jcxr_cli):
    flags = "--model", trained.workdir, "--data", DATA, "--split=val", "--out", tmp_path
    result = jcxr_cli("evaluate", *flags, "--checkpoint=all")
    kept = sorted(int(path.name) for path in (trained.workdir / "checkpoints").iterdir())
    lungs = [row for row in rows_of(tmp_path / "checkpoints.csv") if row["structure"] == "lungs"]
    assert (result.status, [int(row["checkpoint"]) for row in lungs]) == (0, kept)
    assert len({row["dice"] for row in lungs}) == len(kept) > 1
    assert all(f"{float(row['dice']):.4f}" in result.out for row in lungs)

    assert jcxr_cli("evaluate", *flags, "--checkpoint", kept[0]).status == 0
    dice = summary_of(tmp_path)["structures"]["lungs"]["dice"]["mean"]
    assert dice == pytest.approx(float(lungs[0]["dice"]), abs=1e-6)
    assert not (tmp_path / "checkpoints.csv").exists()
    assert jcxr.evaluate(trained.model, DATA, checkpoint="latest").summary["checkpoint"] == 60
    with pytest.raises(jcxr.InputError, match="40, 60, latest, all"):
        jcxr.evaluate(trained.model, DATA, checkpoint=7)


def test_a_run_that_has_no_model_yet_has_its_checkpoint_scored(tmp_path, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    config = small_config()
    config.train.update(validate_every=60, checkpoint_seconds=0.0, steps=3)
    monkeypatch.setattr("jcxr.training.trainer.Trainer.validate", stop)
    with pytest.raises(KeyboardInterrupt):
        jcxr.train(config, DATA, workdir=tmp_path / "run")
    assert not (tmp_path / "run/model.safetensors").exists()
    summary = jcxr.evaluate(tmp_path / "run", DATA, checkpoint="latest").summary
    assert (summary["checkpoint"], summary["cases"]) == (2, 2)


def test_every_form_of_a_film_gives_the_same_result(model):
    expected = model.predict(jcxr.read(FILM))
    picture = Image.open(FILM)
    forms = [FILM, str(FILM), FILM.read_bytes(), io.BytesIO(FILM.read_bytes()), picture]
    forms += [np.asarray(picture), np.asarray(picture.convert("RGB"))]
    for result in (*map(model.predict, forms), *model.predict_many(forms)):
        np.testing.assert_equal((result.masks, result.ctr), (expected.masks, expected.ctr))


def test_a_result_has_probabilities_and_an_overlay_on_the_films_grid(model):
    result = pickle.loads(pickle.dumps(model.predict(Image.open(FILM).resize((150, 200)))))
    assert list(result.probabilities) == ["lungs", "left_lung", "right_lung", "heart"]
    for name, probability in result.probabilities.items():
        assert (probability.shape, probability.dtype) == ((200, 150), np.float32)
        assert jcxr.metrics.dice(probability, result.masks[name]) > 0.99
    assert jcxr.metrics.ctr(result.masks["heart"], result.masks["lungs"]) == result.ctr
    overlay = np.asarray(result.overlay(), int)
    is_coloured = np.ptp(overlay, axis=2) > 30
    assert (overlay.shape, is_coloured[:10].any()) == ((200, 150, 3), False)
    assert is_coloured[result.masks["heart"]].any()
    assert result.overlay(longest_side=100).size == (75, 100)


def test_many_films_are_read_lazily_and_come_in_order(model):
    films = [make_phantom(seed, size=64).image for seed in range(3)]
    buffer, drawn = np.empty_like(films[0]), itertools.count()

    def endless():
        for film in itertools.cycle(films):
            next(drawn)
            buffer[:] = film
            yield buffer

    found = [result.quality for result in itertools.islice(model.predict_many(endless()), 6)]
    assert found == 2 * [model.predict(film).quality for film in films]
    assert next(drawn) <= 6 + 32


@pytest.mark.parametrize("bad", ["missing.png", np.zeros(3)], ids=["path", "array"])
def test_a_bad_film_raises_in_its_turn(bad, model):
    results = model.predict_many([FILM, bad, FILM])
    assert next(results).ctr
    with pytest.raises(jcxr.InputError):
        next(results)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("bfloat16", 0.1)])
def test_on_accelerators_a_films_result_does_not_depend_on_its_batch(
    dtype, tolerance, model, monkeypatch
):
    films = [np.roll(jcxr.read(FILM).pixels, shift, 1) for shift in range(6)]
    exact = model.predict(films[0]).probabilities["heart"]
    plan = platforms.PredictionPlan("mock", dtype, dtype, None, 4, 1)
    monkeypatch.setattr(platforms, "prediction_devices", lambda: jax.devices("cpu")[1:3])
    monkeypatch.setattr(platforms, "plan_prediction", lambda device, size: plan)
    monkeypatch.setattr(parallel, "threads", lambda: 6)
    batched = jcxr.load(model.location)
    together = [result.probabilities["heart"] for result in batched.predict_many(films)]
    alone = [batched.predict(film).probabilities["heart"] for film in films]
    np.testing.assert_allclose(together, alone, atol=tolerance / 5)
    np.testing.assert_allclose(alone[0], exact, atol=tolerance)


def test_a_model_that_is_sent_with_every_task_is_compiled_once(model):
    first, second = (pickle.loads(pickle.dumps(model)) for _ in range(2))
    assert first.compiled() is second.compiled()


class Measured:
    """A data set for a DataLoader's worker."""

    def __init__(self, model):
        self.model = model

    def serve(self, answers):
        results = self.model.predict_many([FILM, FILM, "missing.png"])
        try:
            for result in results:
                answers.put(result.ctr)
        except jcxr.InputError:
            answers.put("refused")


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_model_that_was_used_works_in_a_forked_worker(model):
    expected = model.predict(FILM).ctr
    context = multiprocessing.get_context("fork")
    answers = context.Queue()
    worker = context.Process(target=Measured(model).serve, args=(answers,), daemon=True)
    worker.start()
    assert [answers.get(timeout=120) for _ in range(3)] == [expected, expected, "refused"]
    worker.join()


def test_a_model_works_in_a_spawned_worker_without_its_file(tmp_path):
    file = Path(shutil.copy(STORED / "model-4.safetensors", tmp_path))
    model = jcxr.load(file)
    file.unlink()
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
        result = pool.submit(operator.methodcaller("predict", FILM), model).result()
    np.testing.assert_allclose(result.heat["lesion"], model.predict(FILM).heat["lesion"], atol=1e-5)


def edited(key, value):
    config = jcxr.get_config("compact:quick")
    with config.ignore_type():
        config.train[key] = value
    return config


@pytest.mark.parametrize(
    ("call", "fix"),
    [
        (lambda _: jcxr.get_config("compat"), "Did you mean compact"),
        (lambda _: jcxr.get_config("compact:quik"), "Did you mean quick"),
        (lambda _: jcxr.get_config(None), "name of a config"),
        (lambda _: jcxr.load(3), "its path"),
        (lambda _: jcxr.add_network(None), "file"),
        (lambda _: jcxr.train({"seed": 1}, DATA), "jcxr.get_config"),
        (lambda _: jcxr.train(edited("stpes", 5), DATA), "Did you mean train.steps"),
        (lambda _: jcxr.train(edited("steps", "5"), DATA), "a whole number"),
        (lambda _: jcxr.train("compact", []), "list of them"),
        (lambda _: jcxr.train("compact", np.zeros((2, 8, 8))), "path of a folder"),
        (lambda _: jcxr.train("compact", DATA, workdir=3), "path of a folder"),
        (lambda _: jcxr.train("compact", DATA, workdir=STORED), "Choose a new workdir"),
        (lambda _: jcxr.train("compact", DATA, structures=[1]), "list of names"),
        (lambda m: jcxr.train("compact", DATA, init=m), "add config.model."),
        (lambda m: jcxr.evaluate(m, DATA, split="tets"), "Did you mean test"),
        (lambda m: jcxr.evaluate(m, DATA, tolerance=-1), "from 0 up"),
        (lambda m: jcxr.evaluate(m, DATA, by="veiw"), "Did you mean view"),
        (lambda m: jcxr.evaluate(m, DATA, checkpoint="best"), "latest"),
        (lambda m: jcxr.evaluate(m, DATA, checkpoint=5), "not a run folder"),
        (lambda m: jcxr.evaluate(m, None), "path of a folder"),
        (lambda m: m.predict([FILM, FILM]), "predict_many"),
        (lambda m: m.predict_many(DATA), "iterdir"),
        (lambda m: m.predict_many(np.zeros((80, 80, 3))), "call predict"),
        (lambda m: m.predict_many(None), "iterable of films"),
    ],
)
def test_a_wrong_argument_raises_with_the_fix(call, fix, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(jcxr.InputError, match=fix):
        call(model)
    assert list(tmp_path.iterdir()) == []
