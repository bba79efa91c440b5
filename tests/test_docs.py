"""The manual's examples do what it says, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import keepwarm
import keepwarm.compat
from keepwarm._cli import main
from keepwarm._config import _VARIABLES
from tests.project import TIMEOUT_SECONDS

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
FILE_NAME = re.compile(r"# ([\w/]+\.\w+)\n")
OUTCOME = re.compile(r"^(\S.*?)  # (hit|miss|not stored)(?::.*)?$", re.MULTILINE)
END_OF_OUTPUT = "<end of output>"

EXPECTING = """
    import contextlib, warnings
    import keepwarm

    @contextlib.contextmanager
    def expecting(outcome, line):
        before = keepwarm.stats()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", keepwarm.KeepwarmWarning)
            yield
        after = keepwarm.stats()
        refusals = [str(each.message) for each in caught if "is not cached" in str(each.message)]
        if refusals:
            found = "not stored"
        elif after.misses > before.misses:
            found = "miss"
        else:
            found = "hit" if after.hits > before.hits else "no cached call"
        assert found == outcome, f"{line}: {found} {refusals}"
"""


def blocks_of(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def is_tutorial(page):
    """Its examples are files, each named in its first line, and commands to type."""
    blocks = blocks_of(page, "python")
    return blocks and all(map(FILE_NAME.match, blocks))


def with_outcomes_checked(script):
    checked = OUTCOME.sub(lambda m: f"with expecting({m[2]!r}, {m[1]!r}): {m[1]}", script)
    return f"from outcomes import expecting\n{checked}"


def pages(chosen):
    return pytest.mark.parametrize("page", list(filter(chosen, PAGES)), ids=lambda page: page.stem)


@pages(lambda page: blocks_of(page, "python") and not is_tutorial(page))
def test_the_examples_hit_and_miss_as_they_say_and_then_build_nothing(project, request, page):
    script = "\n".join(blocks_of(page, "python"))
    if "opencl" in script:
        request.getfixturevalue("opencl")
    if script.startswith(">>>"):
        project.write("session.txt", script)
        assert project.output("-m", "doctest", "session.txt") == ""
        return
    project.write("outcomes.py", EXPECTING)
    project.write("main.py", with_outcomes_checked(script))
    first = project.run()
    assert "KeepwarmWarning" not in first.stderr
    if "# not stored" not in script:
        project.write("main.py", script)
        assert project.run(KEEPWARM_MODE="require").stdout == first.stdout


@pages(is_tutorial)
def test_the_commands_print_what_the_page_shows(project, page):
    for block in blocks_of(page, "python"):
        project.write(FILE_NAME.match(block)[1], block)
    steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(blocks_of(page, "console")), re.M)
    script = "".join(f"{command}\necho '{END_OF_OUTPUT}'\n" for command, _ in steps)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    shell = subprocess.run(
        ["bash", "-ec", f"exec 2>&1\n{script}"],
        cwd=project.folder,
        env={**os.environ, "PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )
    assert steps and shell.returncode == 0, shell.stdout
    outputs = shell.stdout.split(f"{END_OF_OUTPUT}\n")[:-1]
    for (command, shown), printed in zip(steps, outputs, strict=True):
        # Any text may stand for dots, and for a time.
        pattern = ".*".join(map(re.escape, re.split(r"\.\.\.|[\d.]+(?= s\))|just now", shown)))
        assert re.fullmatch(pattern, printed, re.DOTALL), f"$ {command}\n{printed}"


@pages(bool)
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
        ("memoize", keepwarm.memoize.__kwdefaults__),
    ],
)
def test_every_setting_command_adapter_and_option_is_described(page, names):
    text = (ROOT / "docs" / f"{page}.md").read_text()
    assert not [name for name in names if f"`{name}" not in text]


def test_every_public_name_is_in_the_reference():
    listed = re.findall(r"^::: .*\.(\w+)$", (ROOT / "docs/reference.md").read_text(), re.MULTILINE)
    assert set(keepwarm.__all__) - set(listed) == {"load_ipython_extension"}


def test_the_architecture_page_names_files_and_definitions_that_exist():
    text, package = (ROOT / "docs/architecture.md").read_text(), ROOT / "src/keepwarm"
    paths = set(re.findall(r"`([\w/]+(?:/|\.py|\.c))`", text)) - {"src/keepwarm/"}
    assert paths and not [path for path in paths if not (package / path).exists()]
    for name, path in re.findall(r"`(\w+)`\s+in\s+`([\w/]+\.py)`", text):
        assert re.search(rf"^(class|def) {name}\b", (package / path).read_text(), re.M), name
