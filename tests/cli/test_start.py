import subprocess
import sys

import pytest

SCRIPT = """
import sys
from jcxr.cli import main
try:
    sys.exit(main(sys.argv[1:]))
finally:
    print(*sys.modules)
"""


@pytest.mark.parametrize(
    ("line", "unused"),
    [
        ("--help", {"numpy", "jax"}),
        ("check {data}", {"jax", "matplotlib", "pydicom"}),
        ("score {data} {data} --out {out}", {"jax", "pydicom"}),
    ],
)
def test_a_command_imports_nothing_heavy_that_it_does_not_use(line, unused, phantoms, tmp_path):
    words = [word.format(data=phantoms, out=tmp_path) for word in line.split()]
    done = subprocess.run([sys.executable, "-c", SCRIPT, *words], capture_output=True, check=True)
    imported = set(done.stdout.decode().splitlines()[-1].split())
    assert ("jcxr.cli" in imported, imported & unused) == (True, set())
