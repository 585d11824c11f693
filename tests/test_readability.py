"""Rules of naming and documentation that the linters do not check."""

import ast
import collections
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "jcxr"
MODULES = {path.relative_to(PACKAGE): ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}


def test_no_two_classes_share_a_name():
    homes = collections.defaultdict(list)
    for path, module in MODULES.items():
        for node in ast.walk(module):
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].append(str(path))
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}


def test_only_the_command_line_prints():
    for path, module in MODULES.items():
        nodes = list(ast.walk(module))
        names = {node.id for node in nodes if isinstance(node, ast.Name)}
        assert path.parts[0] == "cli" or names.isdisjoint({"print", "tqdm"}), path


def test_only_ops_asks_for_a_devices_platform():
    for path, module in MODULES.items():
        attributes = {node.attr for node in ast.walk(module) if isinstance(node, ast.Attribute)}
        asks = attributes & {"platform", "platform_dependent", "default_backend"}
        assert path.parts[0] == "ops" or not asks, path
