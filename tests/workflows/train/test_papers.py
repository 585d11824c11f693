import pytest

from jcxr.model_files.reading import read_model
from jcxr.training.logs import read_log


@pytest.mark.parametrize("name", ["rngunet", "pdnet"])
def test_the_paper_preset_learns_at_a_small_size(name, phantoms, tmp_path, jcxr_cli):
    small = {"model.width": 4, "data.size": 32, "train.steps": 150}
    small |= {"train.batch_size": 2} if name == "rngunet" else {}  # PDNet's own is 1.
    flags = [f"--config.{key}={value}" for key, value in small.items()]
    flags += ["--config.optimiser.learning_rate=0.01", "--structures=heart", f"--data={phantoms}"]
    assert jcxr_cli("train", f"--config={name}:paper", *flags, f"--workdir={tmp_path}").status == 0
    losses = [row["train/loss"] for row in read_log(tmp_path) if "train/loss" in row]
    assert losses[-1] < 0.5 * losses[0]
    if name == "pdnet":
        model = read_model(tmp_path)
        assert model.variables["batch_stats"]["template"]["mask"].max() > 0.9
        assert list(model.shapes) == ["heart"]
