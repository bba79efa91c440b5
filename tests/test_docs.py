"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

import keepwarm.compat
from keepwarm._cli import main
from keepwarm._config import _VARIABLES

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.stem)
def test_the_examples_run_and_then_build_nothing(project, request, page):
    blocks = examples(page)
    if any("opencl" in block for block in blocks):
        request.getfixturevalue("opencl")
    if blocks[0].startswith(">>>"):
        project.write("session.txt", "\n".join(blocks))
        assert project.output("-m", "doctest", "session.txt") == ""
        return
    project.write("main.py", "\n".join(blocks))
    first, second = project.run(), project.run(KEEPWARM_MODE="require")
    assert "KeepwarmWarning" not in first.stderr
    assert first.stdout == second.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("settings", _VARIABLES.values()),
        ("commands", main.commands),
        ("migration", keepwarm.compat.__all__),
    ],
)
def test_every_setting_command_and_adapter_is_described(page, names):
    text = (ROOT / "docs" / f"{page}.md").read_text()
    assert not [name for name in names if f"`{name}" not in text]
