import ast
from pathlib import Path

import jcxr

PACKAGE = Path(jcxr.__file__).parent


def names_used(path):
    """Yields the dotted names that a module imports or reads."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Attribute):
            yield ast.unparse(node)


def is_private_to_jax(name):
    package, *parts = name.split(".")
    is_private = any(part.startswith("_") and not part.endswith("__") for part in parts)
    return package == "jaxlib" or (package == "jax" and is_private)


def test_one_module_alone_uses_private_jax_names():
    users = [
        path for path in PACKAGE.rglob("*.py") if any(map(is_private_to_jax, names_used(path)))
    ]
    assert users == [PACKAGE / "runtime/cluster/jax_internals.py"]
