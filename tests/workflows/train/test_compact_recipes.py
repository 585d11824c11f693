import pytest

from jcxr.errors import Interrupted
from jcxr.training.checkpoints import Checkpoints
from jcxr.training.logs import read_log
from tests.support import summary_of

pytestmark = pytest.mark.usefixtures("on_cpu")


@pytest.mark.parametrize("spec", ["compact", "compact:quick"])
def test_it_learns_and_resumes_exactly(spec, phantoms, jcxr_cli, tmp_path, monkeypatch):
    def train(name, *more):
        flags = ["model.width=8", "model.levels=2", "data.size=32", "train.steps=200", *more]
        words = [f"--config.{flag}" for flag in [*flags, "optimiser.learning_rate=0.02"]]
        return jcxr_cli(
            "train", "--config", spec, "--data", phantoms, "--workdir", tmp_path / name, *words
        )

    def save_and_stop(self, state, progress):
        save(self, state, progress)
        if progress.step == 3:
            raise Interrupted("Stopped.", 2)

    assert train("unbroken").status == 0
    assert summary_of(tmp_path / "unbroken")["structures"]["lungs"]["dice"]["mean"] > 0.85
    validated = any("val/loss" in row for row in read_log(tmp_path / "unbroken"))
    assert validated == (spec == "compact")
    save = Checkpoints.save
    monkeypatch.setattr(Checkpoints, "save", save_and_stop)
    assert train("broken", "train.checkpoint_seconds=0").status == 130
    assert "Resuming from step 3" in train("broken").err
    unbroken, broken = (tmp_path / name / "model.safetensors" for name in ("unbroken", "broken"))
    assert broken.read_bytes() == unbroken.read_bytes()


def test_the_quick_recipe_on_real_films(real_data, jcxr_cli, tmp_path):
    data = real_data / "montgomery", real_data / "shenzhen"
    flags = "--config=compact:quick", "--structures=lungs", "--workdir", tmp_path
    assert jcxr_cli("train", *flags, "--data", *data).status == 0
    for site, least in (("montgomery", 0.965), ("shenzhen", 0.95)):
        scores = summary_of(tmp_path)["by"]["dataset"][site]
        assert scores["structures"]["lungs"]["dice"]["mean"] > least
