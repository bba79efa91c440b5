import pytest

RUN = ("-m", "keepwarm", "run")
WORK = """
import numba
f = numba.njit(lambda x: x + 1)
"""
COUNT_COMPILES = """
from numba.core import event
with event.install_recorder("numba:compile") as recorder:
    value = {call}
print(value, bool(recorder.buffer))
"""


@pytest.mark.parametrize(
    "imports",
    ["import work, keepwarm; keepwarm.enable()", "import keepwarm; keepwarm.enable(); import work"],
)
def test_numba_may_be_imported_before_or_after(project, imports):
    project.write("work.py", WORK)
    project.write("main.py", imports + COUNT_COMPILES.format(call="work.f(1)"))
    assert [project.output(), project.output()] == ["2 True", "2 False"]
    project.edit("work.py", "x + 1", "x + 2")
    assert project.output() == "3 True"


def test_without_enable_other_functions_are_left_alone(project, cache_dir):
    project.write("work.py", WORK)
    assert project.output("-c", "import keepwarm.numba, work; print(work.f(1))") == "2"
    assert not list(cache_dir.iterdir())


def test_child_processes_are_cached_too(project):
    project.write("work.py", WORK)
    project.write("child.py", "import work" + COUNT_COMPILES.format(call="work.f(1)"))
    project.write(
        "main.py",
        """
        import multiprocessing, subprocess, sys
        if __name__ == "__main__":
            subprocess.run([sys.executable, "child.py"])
            context = multiprocessing.get_context("spawn")
            worker = context.Process(target=exec, args=["import child"])
            worker.start()
            worker.join()
        """,
    )
    assert project.output(*RUN, "main.py") == "2 True\n2 False"


def test_typed_containers_compile_nothing_the_second_time(project):
    call = "len(List([1.5])) + len(Dict.empty(int64, int64))"
    project.write(
        "main.py",
        "from numba import int64; from numba.typed import Dict, List"
        + COUNT_COMPILES.format(call=call),
    )
    assert [project.output(*RUN, "main.py") for _ in range(2)] == ["1 True", "1 False"]


def test_a_loaded_function_can_be_inspected(project):
    project.write("work.py", WORK)
    project.write("main.py", "from work import f; f(1); print(*f.get_metadata(f.signatures[0]))")
    assert "pipeline_times" in project.output(*RUN, "main.py")
    assert "pipeline_times" in project.output(*RUN, "main.py", KEEPWARM_MODE="require")


def test_without_enable_numba_is_not_patched(project):
    project.write(
        "main.py",
        """
        import sys, numba, numpy as np
        def use(library):
            half = numba.njit(lambda x: x / 2)
            library.njit(lambda x: half(x))(1.0), half(1)
            library.vectorize(lambda x: x + 1)(np.ones(1))
        def code_of_numba():
            modules = [each for name, each in sys.modules.items() if name.startswith("numba")]
            classes = [c for each in modules for c in vars(each).values() if isinstance(c, type)]
            return {
                (owner, name): value
                for owner in modules + classes
                for name, value in vars(owner).items()
                if callable(value) or name == "_unique_ids"
            }
        use(numba)
        before, finders = code_of_numba(), list(sys.meta_path)
        import keepwarm.numba
        use(keepwarm.numba)
        owners = {owner for owner, _ in before}
        after = {place: value for place, value in code_of_numba().items() if place[0] in owners}
        print([place for place in after if after[place] is not before.get(place)])
        print(sys.meta_path == finders, keepwarm.stats().misses)
        """,
    )
    assert [project.output(), project.output()] == ["[]\nTrue 3", "[]\nTrue 0"]
