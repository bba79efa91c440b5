"""The user's code inside libraries, and what code reads from libraries beyond their versions."""

import pathlib
import statistics
import warnings
from unittest import mock

import pytest

from keepwarm import KeepwarmWarning
from tests.project import Project

LIBRARY = """
    import functools

    LIMIT = 1
    HANDLERS = {}

    class Options:
        scale = 1

    options = Options()

    class Shop:
        TAX = 1
        def price(self): return _rate() + sum(f() for f in HANDLERS.values())

    def _rate(): return 1
    def one(): return 1
    def two(): return 2
    def make(): return Shop()

    @functools.singledispatch
    def size(thing): return 1
    def size_of_text(): return size("")

    def describe(thing): return thing.__doc__, getattr(thing, "__annotations__", None)

    def total():
        try:
            import addon
        except ImportError:
            return 0
        return addon.VALUE
"""


def install(site, name, text, version="1.0", requires=""):
    for old in site.folder.glob(f"{name}-*.dist-info"):
        old.rename(old.with_name(f"{name}-{version}.dist-info"))
    site.write(f"{name}.py", text)
    site.write(f"{name}-{version}.dist-info/METADATA", f"Name: {name}\n{requires}\n")
    site.write(f"{name}-{version}.dist-info/RECORD", f"{name}.py,,\n")


@pytest.fixture
def run(tmp_path):
    """Runs a script beside an installed library. Gives its last word, and whether it hit."""
    site, project = Project(tmp_path / "site-packages"), Project(tmp_path / "project")
    install(site, "shops", LIBRARY, requires='Requires-Dist: addon; extra == "fast"')

    def run(text):
        ending = "\nprint(repr(keepwarm.memoize(f)()), bool(keepwarm.stats().hits))"
        project.write("main.py", f"import keepwarm, shops\n{text}{ending}")
        value, _, hit = project.output(PYTHONPATH=site.folder).rpartition(" ")
        return value, hit == "True"

    run.site = site
    return run


# What the function returns, and a statement before the call. K is 2 and then 3.
PATCHES = {
    "method": ("shops.make().price()", "shops.Shop.price = lambda self: K"),
    "private function": ("shops.make().price()", "shops._rate = lambda: K"),
    "registry": ("shops.make().price()", "shops.HANDLERS['mine'] = lambda: K - 1"),
    "singledispatch": ("shops.size_of_text()", "shops.size.register(str, lambda text: K)"),
    "class constant": ("shops.Shop.TAX", "shops.Shop.TAX = K"),
    "object of settings": ("shops.options.scale", "shops.options.scale = K"),
    "constant, imported inside": ("imported.LIMIT", "shops.LIMIT = K"),
}


@pytest.mark.parametrize(("result", "patch"), PATCHES.values(), ids=PATCHES)
def test_a_patch_counts_for_as_long_as_it_is_there(run, result, patch):
    source = f"def f():\n import shops as imported\n return {result}\n"
    assert run(f"{source}K = 2\n{patch}") == ("2", False)
    assert run(source) == ("1", False)
    assert run(f"{source}K = 3\n{patch}") == ("3", False)
    assert run(f"{source}K = 2\n{patch}") == ("2", True)


def test_one_function_of_a_library_in_the_place_of_another(run):
    source = "def f(): return shops.one()\n"
    assert [run(source), run(source + "shops.one = shops.two")] == [("1", False), ("2", False)]


def test_a_patch_by_another_installed_package(run):
    install(run.site, "fakes", "import shops\ndef price(self): return 5\nshops.Shop.price = price")
    source = "def f(): return shops.make().price()\n"
    assert [run(source + "import fakes"), run(source)] == [("5", False), ("1", False)]


def test_an_optional_package_counts_once_it_is_used(run):
    source = "def f(): return shops.total()"
    for value, version, hits in ((1, "1.0", False), (1, "1.0", True), (2, "2.0", False)):
        install(run.site, "addon", f"VALUE = {value}", version)
        assert run(source) == (str(value), hits)


def test_a_library_may_read_the_docstring_of_what_it_is_given(run):
    source = "def g(x: T): 'DOC'\ndef h(): 'OTHER'\ndef f(): return h(), shops.describe(g)[0]\n"
    assert run(source.replace("T)", "int)")) == ("(None, 'DOC')", False)
    assert run(source.replace("T)", "int)").replace("OTHER", "new"))[1]
    assert run(source.replace("T)", "int)").replace("DOC", "new")) == ("(None, 'new')", False)
    assert not run(source.replace("T)", "str)"))[1]


def test_an_installed_package_that_requires_an_editable_one_follows_its_edits(run):
    install(
        run.site,
        "shops",
        "import core\ndef total(): return core.rate()",
        "1.0",
        "Requires-Dist: core",
    )
    run.site.write("core-1.0.dist-info/RECORD", "__editable__.core.pth,,\n")
    run.site.write("core-1.0.dist-info/direct_url.json", '{"dir_info": {"editable": true}}')
    for rate, hits in ((1, False), (1, True), (2, False)):
        Project(run.site.folder.parent / "project").write("core.py", f"def rate(): return {rate}")
        assert run("def f(): return shops.total()") == (str(rate), hits)


MOCKED = {
    "method": ("pathlib.Path.read_text", "int(Path('a.txt').read_text())"),
    "imported inside": ("statistics.mean", "__import__('statistics').mean([1])"),
    "helper": ("work.g", "g()"),
}


@pytest.mark.parametrize("autospec", [None, True])
@pytest.mark.parametrize(("target", "result"), MOCKED.values(), ids=MOCKED)
def test_a_call_that_can_reach_a_mock_runs_uncached(space, target, result, autospec):
    space.write("a.txt", "1")
    work = space.load(
        "import statistics\ndef g(): return 1\n"
        f"f = memoize(lambda: {result} + 0 * statistics.fsum([0]))"
    )
    assert [work.f(), work.f(), work.f()] == [1, 1, 1]
    with mock.patch(target, return_value=7, autospec=autospec) as mocked:
        with pytest.warns(KeepwarmWarning, match="a mock"):
            assert [work.f(), work.f()] == [7, 7]
        assert mocked.call_count == 2
    assert work.f() == 1


def test_a_patch_takes_effect_between_repeated_calls(space, monkeypatch):
    f = space.load("import statistics\nf = memoize(lambda: statistics.median([1, 2, 6]))").f
    assert [f(), f(), f()] == [2, 2, 2]
    monkeypatch.setattr(statistics, "sorted", lambda values: [0, 9, 0], raising=False)
    assert f() == 9


def test_a_call_that_patches_a_library_is_not_stored(space, monkeypatch):
    monkeypatch.setattr(pathlib.PurePath, "is_absolute", pathlib.PurePath.is_absolute)
    work = space.load("""
        import pathlib
        def patch(cls): cls.is_absolute = lambda self: True
        f = memoize(lambda: patch(pathlib.PurePath))
    """)
    with warnings.catch_warnings(record=True, action="always") as caught:
        work.f()
    assert "PurePath.is_absolute" in str(caught[0].message)


def test_an_edit_to_a_plugin_that_registers_itself_on_an_import_inside(space, outcome):
    space.write("registry.py", "MODELS = {}")
    source = (
        "from registry import MODELS\n@memoize\ndef f():\n import plugin\n return MODELS['a']()"
    )
    for value, verdict in ((1, "miss"), (1, "hit"), (2, "miss")):
        space.write("plugin.py", f"from registry import MODELS\nMODELS['a'] = lambda: {value}")
        assert outcome(space.load(source).f) == (verdict, value)


def test_a_pandas_accessor_counts(project):
    pytest.importorskip("pandas")
    for k in "12":
        project.write(
            "main.py",
            f"""
            import keepwarm, pandas
            @pandas.api.extensions.register_series_accessor("shop")
            class Shop:
                def __init__(self, series): self.total = series.sum() * {k}
            print(keepwarm.memoize(lambda: pandas.Series([1]).shop.total)())
            """,
        )
        assert project.output() == k
