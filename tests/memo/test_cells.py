"""`%%keepwarm`, in a shell and in a real kernel."""

import pytest

import keepwarm


def test_a_cell_sets_its_names_and_shows_its_output_after_a_restart(tmp_path):
    manager = pytest.importorskip("jupyter_client.manager")
    pytest.importorskip("ipykernel")
    cell = """%%keepwarm
import math
def root(x):
    return math.isqrt(x)
values = [root(n) for n in data]
print("computed")
display(values)
import json
sum(values)
"""
    kernel, client = manager.start_new_kernel(cwd=tmp_path)

    def run(code):
        shown = []

        def collect(message):
            content = message["content"]
            shown.append(content.get("text") or content.get("data", {}).get("text/plain", ""))

        reply = client.execute_interactive(code, output_hook=collect, timeout=60)
        assert reply["content"]["status"] == "ok", reply["content"]
        return " ".join(shown).split()

    try:
        for data, shown, hits in ((9, "3", "0"), (9, "3", "1"), (16, "4", "1")):
            if (data, hits) == (9, "1"):
                kernel.restart_kernel(now=True)
                client.wait_for_ready(timeout=60)
            run(f"%load_ext keepwarm\nimport keepwarm\ndata = [{data}]")
            assert run(cell) == ["computed", f"[{shown}]", shown]
            assert run("print(json.dumps(values[0]), root(1), keepwarm.stats().hits)") == [
                shown,
                "1",
                hits,
            ]
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)


@pytest.fixture
def play(project):
    """Runs cells in a new shell, and gives all that they printed."""
    pytest.importorskip("IPython")
    project.write(
        "main.py",
        """
        import sys
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        shell.run_cell("%load_ext keepwarm")
        for cell in sys.argv[1:]:
            shell.run_cell(cell).raise_error()
        """,
    )
    return lambda *cells, **more: project.run(
        "main.py", *cells, IPYTHONDIR=project.folder / "ipython", **more
    )


CELLS = [
    "n, total, gone, rows, flag = 1, 0, 0, [1], False",
    *["%%keepwarm\ntotal += n"] * 2,
    "%%keepwarm\nfor i in range(3):\n    last = i\nalias = rows\ndel gone",
    "print(total, i, last, alias is rows, 'gone' in dir())",
    *["%%keepwarm\nif flag:\n    n = 5\nseen = n", "print(seen); n = 7"] * 2,
    *["%%keepwarm\nrows.append(n)"] * 2,
    "%%keepwarm\nk = 2\ndef scaled(x, k=k):\n    return x * k",
    "%%keepwarm ttl=60, label='squares'\nclass Box: pass\nbox = Box()\nbox.size = 3\nbox.size;",
    "print(rows, scaled(2), type(box) is Box)",
    "import sys, keepwarm; print(keepwarm.stats().hits, file=sys.stderr)",
]


def test_cells_give_what_they_give_uncached(play):
    expected = play(*CELLS, KEEPWARM_MODE="off").stdout
    cold, warm = play(*CELLS), play(*CELLS)
    assert cold.stdout == warm.stdout == expected
    assert "changes global __main__.rows" in warm.stderr and "it makes scaled" in warm.stderr
    assert warm.stderr.split()[-1] == "6"


def test_an_unknown_option_is_named():
    from keepwarm._memo.cells import _options_in

    shell = type("Shell", (), {"user_global_ns": {}})
    with pytest.raises(keepwarm.SettingError, match="no option tll"):
        _options_in("tll=1", shell)
