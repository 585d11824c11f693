import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("", "COMMAND"),
        ("trian", "invalid choice"),
        ("train", "--config"),
        ("train --config xraynet --workdr x", "Did you mean --workdir?"),
        ("train --config xraynt", "Did you mean xraynet?"),
        ("train --config configs/none.py", "no config configs/none.py"),
        ("train --config xraynet:papre", "Did you mean paper?"),
        ("train --config xraynet --config.train.stpes=3", "Did you mean train.steps?"),
        ("train --config xraynet --config.train.steps many", "a whole number, not 'many'"),
        ("train --config xraynet --config.train.steps", "needs a value"),
        ("train --config xraynet --config.train.batch_size=0", "at least 1"),
        ("train --config xraynet --config.train.accumulate=3", "must divide"),
        ("train --config xraynet --config.optimiser.learning_rate=nan", "cannot be nan"),
        ("train --config xraynet --config.loss=sigmoid_dise", "sigmoid_dice"),
        ("train --config xraynet --config.model.name=unet", "no network 'unet'"),
        ("train --config xraynet --config.model.rectify_logits=true", "negative logits"),
        ("train --config xraynet --data nowhere", "no folder nowhere"),
        ("train --config xraynet --data .", "no images folder"),
        ("train --config xraynet --init nowhere", "no model nowhere"),
        ("predict nowhere --model m --out o", "no file or folder nowhere"),
        ("predict . --model m --out o", "no films"),
        ("evaluate --data nowhere --model m --out o", "no folder nowhere"),
        ("score . . --out o", "no masks folder"),
        ("score . . --out o --tolerance=-1", "not from 0"),
        ("check nowhere", "no folder nowhere"),
        ("export . model.pt", ".safetensors"),
        ("export . model.safetensors", "holds no model"),
    ],
)
def test_one_line_names_the_cause_and_nothing_is_written(
    call, message, jcxr_cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    result = jcxr_cli(*call.split())
    assert result.status == 2
    assert message in result.err
    assert result.err.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_help_and_check_do_not_import_jax():
    code = "import sys, jcxr.cli, jcxr.workflows.datasets.check; print('jax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
