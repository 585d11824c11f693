import pytest

from jcxr import InputError
from jcxr.config import load
from jcxr.config.files import shipped, split_spec
from jcxr.config.values import flatten, resolve
from jcxr.workflows.train.recipe import make_plan


@pytest.mark.parametrize("name", shipped())
def test_real_data_never_gets_the_demonstrations_values(name):
    real, demo = (resolve(load(name), {}, demo=flag) for flag in (False, True))
    assert real.train.steps == 0 < demo.train.steps
    assert real.model.width > demo.model.width
    assert real.data.size > demo.data.size


@pytest.mark.parametrize(("name", "width"), [("xraynet", 64), ("xraynet2", 32)])
def test_the_paper_preset_has_the_papers_values(name, width):
    config = resolve(load(name, "paper"), {}, demo=False)
    stated = {
        "model.width": width,
        "data.size": 350,
        "train.batch_size": 17,
        "optimiser.learning_rate": 0.0003,
        "optimiser.schedule": "constant",
        "optimiser.clip_norm": 6,
        "optimiser.epsilon": 1e-6,
        "loss": "balanced_softmax",
        "augment.name": "translate_and_flip",
    }
    assert flatten(config).items() >= stated.items()
    assert make_plan(config.train, 124, 32).steps == 4669  # 20 * 3968 / 17


@pytest.mark.parametrize(
    ("name", "stated"),
    [
        (
            "rngunet",
            {
                "data.size": 256,
                "train.batch_size": 32,
                "train.epochs": 50,
                "optimiser.name": "adam",
                "optimiser.learning_rate": 0.001,
                "loss": "dice",
            },
        ),
        (
            "tb_lesions",
            {
                "structures": "infiltration,opacity",
                "data.size": 512,
                "augment.name": "eightfold",
                "augment.degrees": 10,
                "optimiser.learning_rate": 0.0001,
                "train.batch_size": 8,
                "train.epochs": 50,
                "train.patience": 10,
                "predict.opening": 25,
            },
        ),
        ("bone_suppression", {"model.blocks": 16, "model.width": 64, "model.fold": 1}),
        (
            "pdnet",
            {
                "data.size": 128,
                "train.batch_size": 1,
                "augment.degrees": 20,
                "augment.shift": 20 / 128,
                "loss": "dice",
                "predict.shape_model": True,
            },
        ),
    ],
)
def test_so_have_the_other_papers(name, stated):
    assert flatten(resolve(load(name, "paper"), {}, demo=False)).items() >= stated.items()


def test_patience_counts_epochs_if_the_run_does():
    plan = make_plan(resolve(load("tb_lesions", "paper"), {}, demo=False).train, 110, 8)
    assert (plan.steps, plan.validate_every, plan.patience) == (5500, 110, 1100)


def test_flags_are_typed_and_win_over_the_demonstration():
    flags = {"train.steps": "7", "predict.remove_specks": "False", "optimiser.learning_rate": "1"}
    config = resolve(load("xraynet"), flags, demo=True)
    assert (config.train.steps, config.predict.remove_specks) == (7, False)
    assert config.optimiser.learning_rate == 1.0
    assert resolve(load("xraynet"), {"demo.train.steps": "9"}, demo=True).train.steps == 9


def test_a_preset_follows_the_last_colon():
    assert split_spec("configs/xraynet.py:paper") == ("configs/xraynet.py", "paper")
    assert split_spec(r"C:\configs\mine.py") == (r"C:\configs\mine.py", "")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            "config.train.stepz = 3",
            "sets train.stepz, which nothing reads. Did you mean train.steps",
        ),
        ("config.train.steps = 1 / 0", "ZeroDivisionError"),
        ("config = {}", "must return a ConfigDict"),
    ],
)
def test_a_faulty_config_file(line, message, tmp_path):
    source = f"def get_config(preset):\n    config = load('xraynet')\n    {line}\n    return config"
    (tmp_path / "mine.py").write_text(f"from jcxr.config import load\n{source}")
    with pytest.raises(InputError, match=message):
        resolve(load(str(tmp_path / "mine.py")), {}, demo=False)
