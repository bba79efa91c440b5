"""What libraries read for a call: globals named in text, the command line, files opened in C."""

import sys

import pytest

from tests.memo.test_observation import needs_recorder

pandas = pytest.importorskip("pandas")

# Each gives 2 while K is 1, and 1 once it is 2.
NAMED_IN_TEXT = {
    "query": "def g(frame, text): return len(frame.query('a > @K'))",
    "argument": "def g(frame, text): return len(frame.query(text))",
    "function": "def k(a): return a - K\ndef g(frame, text): return frame.eval('@k(a)').max()",
    "eval": "def g(frame, text): return pandas.eval('3 - K')",
}


@pytest.mark.parametrize("source", NAMED_IN_TEXT.values(), ids=NAMED_IN_TEXT)
def test_a_global_that_is_named_in_an_expression_counts(space, outcome, source):
    frame = pandas.DataFrame({"a": [1, 2, 3]})
    for k, expected in ((1, ("miss", 2)), (1, ("hit", 2)), (2, ("miss", 1))):
        work = space.load(f"import pandas\nK = {k}\n{source}\nf = memoize(g)")
        assert outcome(work.f, frame, "a > @K") == expected


def test_a_global_named_by_an_argument_takes_effect_between_repeated_calls(space):
    work = space.load("""
        import pandas
        K, FRAME = 1, pandas.DataFrame({"a": [1, 2, 3]})
        f = memoize(lambda text: len(FRAME.query(text)))
    """)
    assert [work.f("a > @K") for _ in range(3)] == [2, 2, 2]
    work.K = 2
    assert work.f("a > @K") == 1


@pytest.mark.parametrize(("given", "second"), [("", ("miss", "2")), ("[]", ("hit", None))])
def test_the_command_line_counts_where_it_is_parsed(space, outcome, monkeypatch, given, second):
    f = space.load(f"""
        import argparse
        @memoize
        def f():
            parser = argparse.ArgumentParser()
            parser.add_argument("-n")
            return parser.parse_args({given}).n
    """).f
    monkeypatch.setattr(sys, "argv", ["main.py", "-n1"])
    f()
    monkeypatch.setattr(sys, "argv", ["main.py", "-n2"])
    assert outcome(f) == second


def test_attributes_set_on_frames_and_array_subclasses_count_and_come_back(space, outcome):
    work = space.load("""
        import numpy, pandas
        class Quantity(numpy.ndarray): pass
        @memoize
        def f(frame):
            array = numpy.arange(2).view(Quantity)
            array.unit = frame.unit
            return array, frame
    """)
    frame = pandas.DataFrame({"a": [1]})
    for unit, expected in (("m", "miss"), ("m", "hit"), ("s", "miss")):
        frame.unit = unit
        how, (array, same) = outcome(work.f, frame)
        assert (how, array.unit, same.unit) == (expected, unit, unit)
        assert array.tolist() == [0, 1]
        assert same.equals(frame)


def test_the_script_counts_where_it_is_taken_from_sys_modules(project):
    project.write("helpers.py", "import sys\ndef k(): return sys.modules['__main__'].K")
    for k in "12":
        project.write(
            "main.py", f"import helpers, keepwarm\nK = {k}\nprint(keepwarm.memoize(helpers.k)())"
        )
        assert project.output() == k


RUN = {
    "by path": "spec = importlib.util.spec_from_file_location('c', 'config.py')\n"
    " spec.loader.exec_module(m := importlib.util.module_from_spec(spec))\n return m.K",
    "runpy": "return runpy.run_path('config.py')['K']",
    "exec": "return (lambda scope: [RUN(Path('config.py').read_text(), scope), scope['K']][1])({})",
}


@pytest.mark.parametrize("body", RUN.values(), ids=RUN)
def test_the_imports_of_code_that_the_call_runs_from_a_file_count(space, outcome, body):
    space.write("config.py", "from base import K")
    for k, expected in ((1, "miss"), (1, "hit"), (2, "miss")):
        space.write("base.py", f"K = {k}")
        work = space.load(f"import importlib.util, runpy\nRUN = exec\n@memoize\ndef f():\n {body}")
        assert outcome(work.f) == (expected, k)


# The module, what writes the number x to the file P, and what reads it back.
FORMATS = {
    "h5py": (
        "h5py",
        "with m.File(P, 'w') as h: h['a'] = [x]",
        "with m.File(P) as h: return h['a'][0]",
    ),
    "pandas": (
        "pandas",
        "m.DataFrame({'a': [x]}).to_parquet(P)",
        "return m.read_parquet(P).a[0]",
    ),
    "Arrow": (
        "pyarrow.parquet",
        "m.write_table(sys.modules['pyarrow'].table({'a': [x]}), P)",
        "return m.read_table(P)['a'][0].as_py()",
    ),
    "Arrow CSV": (
        "pyarrow.csv",
        "Path(P).write_text(f'a\\n{x}')",
        "return m.read_csv(P)['a'][0].as_py()",
    ),
    "Polars": (
        "polars",
        "m.DataFrame({'a': [x]}).write_csv(P)",
        "return m.read_csv(P)['a'][0]",
    ),
    "Polars scan": (
        "polars",
        "m.DataFrame({'a': [x]}).write_parquet(P)",
        "return m.scan_parquet(P).collect()['a'][0]",
    ),
}


@needs_recorder
@pytest.mark.parametrize(("module", "write", "read"), FORMATS.values(), ids=FORMATS)
def test_a_file_that_native_code_opens_by_a_computed_name(space, outcome, module, write, read):
    pytest.importorskip("pyarrow" if module == "pandas" else module)
    source = f"""
        import {module} as m
        def write(x):
            {write}
        def read():
            {read}
        load, save = memoize(read), memoize(write)
        both = memoize(lambda x: write(x) or read())
    """
    work = space.load(source.replace("(P", "('RUN'.lower()").replace(" P)", " 'RUN'.lower())"))
    for x in (1, 2):
        work.write(x)
        assert [outcome(work.load), outcome(work.load)] == [("miss", x), ("hit", x)]
    assert [outcome(work.save, 3)[0] for _ in range(2)] == ["miss", "hit"]
    (space.folder / "run").unlink()
    assert (outcome(work.save, 3)[0], work.read()) == ("miss", 3)
    (space.folder / "run").unlink()
    assert [outcome(work.both, 4), outcome(work.both, 4)] == [("miss", 4), ("hit", 4)]


@needs_recorder
def test_a_native_library_that_the_call_itself_imports(project):
    h5py = pytest.importorskip("h5py")
    project.write(
        "main.py",
        """
        import keepwarm
        @keepwarm.memoize
        def load(run):
            import h5py
            with h5py.File(f"run{run}.h5") as file:
                return int(file["a"][0])
        print(load(1))
        """,
    )
    for x in (1, 2):
        with h5py.File(project.folder / "run1.h5", "w") as file:
            file["a"] = [x]
        assert project.output() == str(x)
