"""`batch=`: a result for each item, and one call for those that are missing."""

import asyncio
import os

import numpy as np
import pytest

import keepwarm
from keepwarm import KeepwarmWarning, SettingError, memoize

pd = pytest.importorskip("pandas")


def lengths(shape=list, **options):
    """A cached function, and the batches that it is given."""
    given = []

    @memoize(batch="texts", ignore="given", **options)
    def measure(texts, scale=1):
        given.append(list(texts))
        return shape([len(each) * scale for each in texts])

    return measure, given


def test_two_processes_compute_each_item_once_and_keep_the_callers_order(project):
    project.write(
        "main.py",
        """
        import sys, keepwarm
        @keepwarm.memoize(batch="words", compress=True)
        def shout(words):
            print(*words, end=" -> ")
            return [word.upper() for word in words]
        print(*shout(sys.argv[1:]))
        """,
    )
    assert project.output("main.py", "b", "a", "b") == "b a -> B A B"
    assert project.output("main.py", "c", "a", "d", "c") == "c d -> C A D C"
    assert project.output("main.py", "d", "b") == "D B"


SHAPES = {
    "tuple": tuple,
    "array": lambda values: np.array([[each, 0.5] for each in values]),
    "series": lambda values: pd.Series(values, name="n"),
    "frame": lambda values: pd.DataFrame({"n": values}),
    "tensor": lambda values: __import__("torch").tensor(values),
    "polars": lambda values: __import__("polars").DataFrame({"n": values}),
    "arrow": lambda values: __import__("pyarrow").array(values),
    "sparse": lambda values: __import__("scipy.sparse").sparse.csr_array([[n] for n in values]),
}


@pytest.mark.parametrize("name", SHAPES)
def test_results_come_in_the_functions_kind_of_container(name):
    libraries = {"tensor": "torch", "polars": "polars", "arrow": "pyarrow", "sparse": "scipy"}
    pytest.importorskip(libraries.get(name, "numpy"))
    shape = SHAPES[name]
    measure, given = lengths(shape)
    for texts in (["a", "bbb"], ["cc", "a", "cc", "bbb"], ["bbb", "cc"]):
        got, wanted = measure(texts), shape(list(map(len, texts)))
        assert keepwarm.fingerprint(got) == keepwarm.fingerprint(wanted)
    assert given == [["a", "bbb"], ["cc"]]


def test_the_function_is_given_the_callers_kind_of_container_and_labels_are_kept():
    kinds = []

    @memoize(batch="rows", ignore="kinds")
    def double(rows):
        kinds.append((type(rows), len(rows)))
        return rows * 2

    assert double(np.eye(2)).tolist() == [[2, 0], [0, 2]]
    assert double(np.eye(3)[:, :2]).tolist() == [[2, 0], [0, 2], [0, 0]]
    double(pd.Series([1, 2]))
    assert double(pd.Series([2, 3], index=["x", "y"])).to_dict() == {"x": 4, "y": 6}
    assert kinds == [(np.ndarray, 2), (np.ndarray, 1), (pd.Series, 2), (pd.Series, 1)]


def test_other_arguments_code_and_files_count(space):
    source = """
        class Item:
            def __init__(self, n): self.n = n
            def value(self): return self.n * EDIT
        @memoize(batch="items")
        def f(items, k):
            return [[each.value() * k * int(Path("k.txt").read_text())] for each in items]
    """
    for edit, k, text in ((1, 1, 1), (2, 1, 1), (2, 3, 1), (2, 3, 5)):
        space.write("k.txt", str(text))
        work = space.load(source.replace("EDIT", str(edit)))
        for _ in range(2):
            results = work.f([work.Item(1), work.Item(1)], k)
            assert results == [[edit * k * text]] * 2
            results[0].clear()
            assert results[1]
    assert keepwarm.stats()[:2] == (4, 4)


def test_many_small_batches_stay_in_few_entries():
    measure, given = lengths()
    texts = ["x" * n for n in range(300)]
    for start in range(0, 300, 3):
        measure(texts[start : start + 3])
    assert measure(texts) == list(range(300))
    assert len(given) == 100
    assert len(list(__import__("pathlib").Path(os.environ["KEEPWARM_DIR"]).rglob("*.entry"))) < 8


def test_a_wrong_result_is_an_error():
    with pytest.raises(ValueError, match="given 2 items, and gave 1 results"):
        lengths(lambda values: values[:1])[0](["a", "b"])
    with pytest.raises(TypeError, match="not a int"):
        lengths(sum)[0](["a"])
    with pytest.raises(TypeError, match="not a str"):
        lengths()[0]("abc")
    padded = lengths(lambda values: np.zeros((len(values), max(values))))[0]
    padded(["a"])
    with pytest.raises(ValueError, match="do not fit together"):
        padded(["a", "bb"])


def test_forget_refresh_store_if_and_explain_go_by_item():
    measure, given = lengths(store_if=lambda length: length != 2)
    measure(["a", "bb", "ccc"])
    assert str(keepwarm.explain(measure, ["a", "bb"])) == "miss: 1 of 2 items are missing"
    assert measure.forget(["a"]) and not measure.forget(["a"])
    assert measure.is_cached(["ccc"])
    measure(["a", "bb", "ccc"]), measure.refresh(["ccc"]), measure([])
    assert given[1:] == [["a", "bb"], ["ccc"], []]


def test_modes():
    measure, given = lengths()
    with keepwarm.configure(mode="require"), pytest.raises(keepwarm.CacheMissError):
        measure(["a"])
    for mode in ("off", "readonly", "on", "require", "verify"):
        with keepwarm.configure(mode=mode):
            assert measure(iter(["a", "a"])) == [1, 1]
    assert given == [["a", "a"], ["a"], ["a"], ["a"]]


def test_methods_async_functions_and_a_shared_store(tmp_path):
    class Model:
        @memoize(batch="texts")
        async def embed(self, texts):
            return [each * 2 for each in texts]

    keepwarm.configure(remote=tmp_path / "shared", secret="a secret that is long enough to sign")
    assert asyncio.run(Model().embed(["a", "b"])) == ["aa", "bb"]
    keepwarm._remote.outbox.flush()
    with keepwarm.configure(dir=tmp_path / "elsewhere", mode="require"):
        assert asyncio.run(Model().embed(texts=["b"])) == ["bb"]


def test_a_batch_that_draws_is_not_stored():
    rng = np.random.default_rng(0)
    noisy = memoize(lambda xs: rng.random(len(xs)), batch="xs")
    with pytest.warns(KeepwarmWarning, match="depend on each other"):
        assert noisy([1])[0] != noisy([1])[0]


def stream(texts):
    yield from texts


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda texts: 1, {"batch": "text"}, "Its arguments are: texts"),
        (lambda texts: 1, {"batch": "texts", "replay": True}, "cannot go with replay="),
        (lambda texts: 1, {"batch": "texts", "outputs": "a"}, "cannot go with outputs="),
        (stream, {"batch": "texts"}, "generator"),
        (stream, {"store_if": bool}, "generator"),
        (len, {"compress": 23}, "from 0 to 22"),
        (len, {"outputs": [1]}, "takes paths"),
        (len, {"label": 1}, "takes text"),
    ],
)
def test_options_that_cannot_work_are_refused_at_decoration(function, options, message):
    with pytest.raises(SettingError, match=message):
        memoize(function, **options)
