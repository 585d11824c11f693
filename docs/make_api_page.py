"""Writes docs/api.md from the docstrings of all that `import jcxr` offers.

python docs/make_api_page.py
"""

import functools
import inspect
import re
import textwrap
from pathlib import Path
from typing import Any

import jcxr

INTRODUCTION = """# Python reference

`python docs/make_api_page.py` makes this page from the docstrings.
[Python](python.md) is the guide.
"""
# In the order of a user's work.
NAMES = """
    load Model Prediction Lesions FilmLabel Suppression read Film
    get_config train Run evaluate Scores metrics.dice metrics.jaccard metrics.ctr
    add_network config.defaults config.load InputError JcxrError
""".split()  # noqa: SIM905


def render() -> str:
    """Returns the text of the page."""
    missing = set(jcxr.__all__) - {name.partition(".")[0] for name in NAMES}
    assert not missing, f"Add {missing} to NAMES."
    sections = [INTRODUCTION]
    for name in NAMES:
        value = functools.reduce(getattr, name.split("."), jcxr)
        sections.append(_section(f"## `jcxr.{name}{_signature(value)}`", value))
        members: dict[str, Any] = dict(vars(value)) if inspect.isclass(value) else {}
        for member, item in members.items():
            is_property = isinstance(item, property | functools.cached_property)
            if not member.startswith("_") and (is_property or inspect.isfunction(item)):
                sections.append(_section(f"### `{name}.{member}{_signature(item)}`", item))
    return "\n".join(sections)


def _signature(value: Any) -> str:
    """Returns a function's parameters with their defaults, and nothing for anything else."""
    if not inspect.isfunction(value):
        return ""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(value).parameters.values()
        if parameter.name != "self"
    ]
    return str(inspect.Signature(parameters))


def _section(heading: str, value: Any) -> str:
    """Turns a docstring's Args, Attributes, Returns and Raises into Markdown."""
    blocks = [heading]
    for block in inspect.cleandoc(value.__doc__).split("\n\n"):
        title, _, body = block.partition(":\n")
        if title in ("Args", "Attributes", "Raises"):
            entries = re.split(r"\n(?=    \S)", body)
            pairs = [" ".join(entry.split()).split(": ", 1) for entry in entries]
            block = f"**{title}**\n\n" + "\n".join(f"- `{name}`: {text}" for name, text in pairs)
        elif title == "Returns":
            block = f"**Returns:** {' '.join(body.split())}"
        elif block.lstrip().startswith("- "):  # A list within the entry before it.
            block = textwrap.indent(textwrap.dedent(block), "  ")
        blocks.append(block)
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(render())
