"""What the walk for a call collects, for the extensions that `CallWalk` adds to it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from types import FunctionType, ModuleType
from typing import Any, Self

from keepwarm._fingerprint.bytecode import CodeSummary
from keepwarm._fingerprint.names import module_name
from keepwarm._fingerprint.packages import KEEPWARM, PYTHON, Package, with_requirements
from keepwarm._fingerprint.parts import Parts
from keepwarm._fingerprint.walk import Walk
from keepwarm._introspection import home_namespace

_MOST_TEXTS_IN_A_CONTAINER = 1000


class BaseCallWalk(Walk):
    """Notes the code, texts and libraries that it meets, less the names that the user ignores."""

    def __init__(self, own: Iterable[str] = (), parent: Walk | None = None) -> None:
        super().__init__(own, parent)
        self.held = []
        self.functions: dict[str, tuple[FunctionType, CodeSummary]] = {}
        self.ignored: Collection[str] = ()
        self.ignored_in: dict[int, Collection[str]] = {}
        """More names, by the id of the one function in which they are ignored."""
        self.attributes_read: set[str] = set()
        self.querying: list[FunctionType] = []
        """Functions that may hand a text such as "a > @LIMIT" to pandas."""
        self.reads_by_text = False
        """Whether a text, such as an argument, may name a global."""
        self.libraries: set[Package] = set()
        """The packages that are used directly, and not only required by others."""
        self.library_reads: dict[str, str] = {}
        """What code finds in installed modules, where their version does not say it."""
        self.searched: set[Package] = set()
        """The packages that have been searched for patches."""
        self._uses_python = False
        if isinstance(parent, BaseCallWalk):
            self.ignored, self.tolerant = parent.ignored, parent.tolerant

    def fork(self) -> Self:
        return type(self)(self.own, self)

    def lineage(self) -> list[Self]:
        parent = self.parent
        return [*parent.lineage(), self] if isinstance(parent, type(self)) else [self]

    def all_parts(self) -> Parts:
        parts = Parts()
        for each in self.lineage():
            parts.update(each.parts)
        return parts

    def named(self, name: str) -> object:
        return next(walk.objects[name] for walk in self.lineage() if name in walk.objects)

    def all_functions(self) -> list[tuple[FunctionType, CodeSummary]]:
        """The user's, here and in the walks above."""
        return [pair for walk in self.lineage() for pair in walk.functions.values()]

    def packages(self) -> set[Package]:
        """Those in the key, but Python only if any of its library can be reached."""
        walks = self.lineage()
        used = {each for walk in walks for each in walk.libraries} - {PYTHON, KEEPWARM}
        found = {each for package in used for each in with_requirements(package)}
        return found | {PYTHON} if found or any(walk._uses_python for walk in walks) else found

    def texts(self) -> Iterator[str]:
        """The strings in the code and among the values."""
        for walk in self.lineage():
            for _, summary in walk.functions.values():
                yield from summary.texts
            for members, _ in walk.held or ():
                yield from (m for m in members[:_MOST_TEXTS_IN_A_CONTAINER] if type(m) is str)

    def depend_on(self, package: Package) -> None:
        self.libraries.add(package)
        super().depend_on(package)

    def node(self, obj: Any) -> str:
        home = vars(obj) if issubclass(type(obj), ModuleType) else home_namespace(obj)
        if not self._uses_python and home.get("__name__") != "builtins":
            self._uses_python = self.opaque_package(home) not in (None, KEEPWARM)
        return super().node(obj)

    def counts_registrations_in(self, package: Package) -> bool:
        """Whether all of the user's code in a package's tables counts."""
        return True

    def uses_in(
        self, name: str, function: FunctionType, summary: CodeSummary
    ) -> tuple[list[list[str]], Collection[str]]:
        self.functions[f"code {name}"] = (function, summary)
        self.attributes_read.update(summary.names_read)
        uses, unread = self.uses_that_count(function, summary)
        if ignored := self.ignored_by(function):
            module = module_name(function.__globals__.get("__name__"))
            uses = [use for use in uses if not _is_named(ignored, module, use)]
        return uses, {*unread, *ignored}

    def uses_that_count(
        self, function: FunctionType, summary: CodeSummary
    ) -> tuple[list[list[str]], Collection[str]]:
        """`uses_in`, before the names that are ignored are taken out."""
        return summary.global_uses, ()

    def ignored_by(self, function: FunctionType) -> Collection[str]:
        extra = self.ignored_in.get(id(function))
        return {*self.ignored, *extra} if extra else self.ignored


def _is_named(names: Collection[str], module: str, use: Sequence[str]) -> bool:
    """Whether `names` has the variable, bare or with its module, or an attribute read from it."""
    path = ".".join(use[:2])
    return use[0] in names or path in names or f"{module}.{use[0]}" in names
