"""Edit-and-rerun cases, judged by the same project without a cache.

Each case is a small project that runs, changes, and runs again in a fresh process on the same
store. `recompute` cases catch stale results, and `reuse` cases catch needless misses.

The projects import `cache` from `cachelib`, which is either keepwarm's decorator or the file's
`oracle`. `watch` names Python functions that run only on a miss. A trace hook reports them, so
the verdict does not rest on keepwarm's own counters.

A case may also set `env_before` and `env_after`, `move` (rename the project's folder), `touch`
(bump every mtime), `keep_mtime` (edits leave mtimes alone) and `damage` (cut every file of the
store in half). In [case.after], `false` deletes a file.
"""

import os
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from tests.project import Project

MARKER = "CACHE-MISS"
START = 1_700_000_000
PROBE = """\
import os, sys, threading

def probe(frame, event, arg):
    if frame.f_code.co_name in {watch!r}:
        os.write(2, b"{marker}\\n")

sys.settrace(probe)
threading.settrace(probe)
"""


@dataclass(frozen=True)
class Case:
    name: str
    kind: str
    expect: str
    oracle: str
    watch: list
    before: dict
    after: dict = field(default_factory=dict)
    env_before: dict = field(default_factory=dict)
    env_after: dict = field(default_factory=dict)
    move: bool = False
    touch: bool = False
    keep_mtime: bool = False
    damage: bool = False


def cases_in(file_name):
    """The cases of a file beside this one, as parameters for a test."""
    suite = tomllib.loads(Path(__file__).with_name(file_name).read_text(encoding="utf-8"))
    shared = {"oracle": suite["oracle"], "watch": suite["watch"]}
    return [pytest.param(Case(**shared, **table), id=table["name"]) for table in suite["case"]]


def check(case, shim, folder, watch=None):
    """Fail unless `cache`, as the source text `shim` defines it, passes the case."""
    assert case.expect in ("recompute", "reuse")
    right = [run.stdout for run in _play(case, case.oracle, folder / "oracle", watch=())]
    should_differ = case.expect == "recompute" and not case.damage
    assert (right[0] != right[1]) == should_differ, f"the case proves nothing: {right}"

    watch = (watch or case.watch) if case.expect == "reuse" else ()
    first, second = _play(case, shim, folder / "cached", watch)
    assert [first.stdout, second.stdout] == right, "stale"
    # Refusing to cache would pass every `recompute` case.
    assert case.expect == "recompute" or MARKER in first.stderr, "no miss on an empty store"
    assert MARKER not in second.stderr, f"needless miss\n{second.stderr}"
    return first, second


def _write(root, files, mtime):
    for name, text in files.items():
        path = root / name
        if isinstance(text, str):
            os.utime(Project(root).write(name, text), (mtime, mtime))
        else:
            path.unlink()
            if not any(path.parent.iterdir()):
                path.parent.rmdir()


def _launch(root, project, extra, seed):
    search = [str(root / "support"), extra.get("PYTHONPATH", "")]
    variables = {"JAX_PLATFORMS": "cpu", "PYTHONHASHSEED": seed, **extra}
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, search))
    variables["KEEPWARM_DIR"] = root / "cache"
    variables["KEEPWARM_LOG"] = "misses"
    variables["HOME"] = variables["XDG_CACHE_HOME"] = root / "home"
    return Project(project).run(**variables)


def _play(case, shim, root, watch):
    project = root / "project"
    support = {"cachelib.py": shim}
    if watch:
        support["sitecustomize.py"] = PROBE.format(watch=tuple(watch), marker=MARKER)
    _write(root / "support", support, START)
    _write(project, case.before, START)
    first = _launch(root, project, case.env_before, seed=1)

    changes = {**case.before, **case.after} if case.touch else case.after
    _write(project, changes, START if case.keep_mtime else START + 60)
    if case.move:
        project = project.rename(root / "elsewhere")
    if case.damage:
        for path in filter(Path.is_file, (root / "cache").rglob("*")):
            path.chmod(0o600)
            os.truncate(path, path.stat().st_size // 2)
    return first, _launch(root, project, case.env_after, seed=2)
