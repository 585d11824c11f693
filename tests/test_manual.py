"""The manual's commands are ones that jcxr accepts, and its links lead somewhere."""

import inspect
import re
import runpy
import shlex
from pathlib import Path

import pytest

import jcxr
from jcxr.cli import arguments
from jcxr.config import values
from jcxr.models.catalogue import find
from jcxr.studies.design import Design, arms

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
TRAINING = r"^(\$train|.*-m jcxr\.main|launch/local\.sh \d+|launch/tpu\.sh NAME ZONE)"


def commands():
    """Less the synopses, which have brackets or dots."""
    for page in PAGES:
        for block in page.read_text().replace("\\\n", "").split("```")[1::2]:
            alias = "".join(re.findall(r'^train="(.*)"', block, re.M)) or "jcxr train"
            for line in block.splitlines():
                line = re.sub(TRAINING, alias, line).partition("  #")[0]
                if line.startswith("jcxr ") and not re.search(r"\[|\.\.\.", line):
                    yield line


@pytest.mark.parametrize("line", sorted(set(commands())))
def test_a_command_is_accepted_with_its_configs(line, monkeypatch):
    monkeypatch.chdir(ROOT)
    args = arguments.parse(shlex.split(line)[1:])
    wanted = [(args.config, args.overrides)] if args.name == "train" else []
    if args.name == "study":
        design = Design([], args.config, args.model, args.vary, args.overrides, one_at_a_time=True)
        wanted = [(arm.config, arm.overrides) for arm in arms(design) if arm.config]
    for spec, overrides in wanted:
        config = values.resolve(jcxr.get_config(spec), overrides, demo=False)
        assert {*config.model} - {"name"} <= {
            *inspect.signature(find(config.model.name)).parameters
        }
    assert args.command.__name__.rstrip("_") == shlex.split(line)[1]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.name != "CHANGELOG.md"], ids=lambda p: p.name
)
def test_source_files_that_are_named_exist(page):
    for path in re.findall(r"`((?:\w+/)+\w+\.py)`", page.read_text()):
        assert any((ROOT / folder / path).exists() for folder in (".", "jcxr")), path


def test_the_api_page_is_that_of_the_docstrings():
    render = runpy.run_path(str(ROOT / "docs/make_api_page.py"))["render"]
    assert (ROOT / "docs/api.md").read_text() == render(), "Run python docs/make_api_page.py."
