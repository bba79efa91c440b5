"""`%%keepwarm`, which caches a cell of a notebook."""

from __future__ import annotations

import ast
import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from keepwarm._engine import look_up_or_build
from keepwarm._errors import SettingError, UncacheableError
from keepwarm._memo import printing
from keepwarm._memo.call import MemoizedCall
from keepwarm._memo.cell_names import definitions_in, set_before_use
from keepwarm._memo.keys import KeyBuilder
from keepwarm._memo.options import options_for
from keepwarm._state.changes import Change

_LAST_VALUE = "_keepwarm_last_value"
_OPTIONS = (
    "accept",
    "allow_mutation",
    "compress",
    "depends_on",
    "ignore",
    "label",
    "name",
    "outputs",
    "ttl",
)


class Imported(NamedTuple):
    module: str


class _Assignments(dict[str, Any]):
    """A cell's locals. All goes through to the notebook's names, and is noted on the way."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        self.names: dict[str, None] = {}

    def __getitem__(self, name: str) -> Any:
        return self._namespace[name]

    def __setitem__(self, name: str, value: object) -> None:
        self._namespace[name], self.names[name] = value, None

    def __delitem__(self, name: str) -> None:
        del self._namespace[name]
        self.names[name] = None


class CellCall(MemoizedCall):
    """Its result is the names that the cell sets, and those that it deletes."""

    def __init__(self, keys: KeyBuilder, code: CodeType, shell: Any) -> None:
        super().__init__(keys, (), {})
        self._code, self._shell = code, shell
        self._assigned = _Assignments(shell.user_global_ns)

    def build(self) -> tuple[dict[str, object], list[str]]:
        namespace, names = self._shell.user_global_ns, self._assigned.names
        with self.running(), _displays_recorded(self._shell):
            exec(self._code, namespace, self._assigned)
            # Figures are shown only once the cell has ended.
            if inline := sys.modules.get("matplotlib_inline.backend_inline"):
                inline.flush_figures()
        values = {name: namespace[name] for name in names if name in namespace}
        values |= {n: Imported(v.__name__) for n, v in values.items() if isinstance(v, ModuleType)}
        return values, [name for name in names if name not in namespace]

    def is_expected(self, change: Change) -> bool:
        return (
            change.kind in ("global", "code")
            and not change.inside
            and (change.kind == "code" or change.short_name() in self._assigned.names)
        )

    def name_of(self, obj: Any) -> str | None:
        if (name := super().name_of(obj)) is None and getattr(obj, "__module__", "") == "__main__":
            raise UncacheableError(
                f"it makes {obj.__qualname__}, which a hit could not. Define it in a cell above."
            )
        return name


@contextmanager
def _displays_recorded(shell: Any) -> Iterator[None]:
    publisher = shell.display_pub
    publish = publisher.publish

    def recording(*args: Any, **kwargs: Any) -> Any:
        with printing.unrecorded():  # A terminal prints it.
            publish(*args, **kwargs)
        printing.note("display", (args, kwargs))

    publisher.publish = recording
    try:
        yield
    finally:
        del publisher.publish


def _options_in(line: str, shell: Any) -> dict[str, Any]:
    try:
        given: dict[str, Any] = eval(f"(lambda **given: given)({line}\n)", shell.user_global_ns)
    except (SyntaxError, TypeError):
        raise SettingError(
            f'%%keepwarm takes options as in ttl=60, ignore="db", not {line!r}'
        ) from None
    if unknown := given.keys() - set(_OPTIONS):
        raise SettingError(
            f"%%keepwarm has no option {min(unknown)}; choose from {', '.join(_OPTIONS)}"
        )
    return given


def run_cell(shell: Any, line: str, cell: str) -> Any:
    source, namespace = shell.transform_cell(cell), shell.user_global_ns
    file = shell.compile.cache(source)
    body = ast.parse(source, file).body
    if body and isinstance(last := body[-1], ast.Expr) and not source.rstrip().endswith(";"):
        body[-1] = ast.copy_location(
            ast.Assign([ast.Name(_LAST_VALUE, ast.Store())], last.value), last
        )
    definitions, rest = definitions_in(body)
    first, code = (
        shell.compile(ast.fix_missing_locations(ast.Module(each, [])), file, "exec")
        for each in (definitions, rest)
    )
    exec(first, namespace)
    set_first = set_before_use(rest)
    title = ", ".join(sorted(set_first - {_LAST_VALUE})[:3])
    function = FunctionType(code, namespace, "cell")
    function.__qualname__, function.__module__ = "cell", "__main__"
    options = options_for(
        function, **{"label": title or None, **_options_in(line, shell)}, replay=True
    )
    keys = KeyBuilder(function, options)
    keys.set_first = frozenset(set_first)
    call = CellCall(keys, code, shell)
    try:
        (values, deleted), entry = look_up_or_build(call)
        if entry:
            for name, value in values.items():
                namespace[name] = (
                    importlib.import_module(value.module) if type(value) is Imported else value
                )
            for name in deleted:
                namespace.pop(name, None)
            call.served(entry.record)
    finally:
        call.release()
    return namespace.pop(_LAST_VALUE, None)


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext keepwarm` calls."""

    def keepwarm(line: str, cell: str) -> Any:
        """Cache this cell. A hit sets its names and shows its output."""
        return run_cell(shell, line, cell)

    # The braces of a dict among the options are not IPython's to fill in.
    shell.register_magic_function(sys.modules["IPython.core.magic"].no_var_expand(keepwarm), "cell")
