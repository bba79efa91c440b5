"""What a walk collects, and the questions that its subclasses answer differently."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from types import FunctionType, ModuleType
from typing import Any, NamedTuple, TypeVar

from blake3 import blake3

from keepwarm._fingerprint.bytecode import CodeSummary
from keepwarm._fingerprint.guards import Guards
from keepwarm._fingerprint.names import dotted_name, module_name
from keepwarm._fingerprint.packages import (
    KEEPWARM,
    PYTHON,
    PYTHON_SERIES,
    Package,
    needs_editable_code,
    package_of,
    shipped_packages,
    with_requirements,
)
from keepwarm._fingerprint.parts import Parts
from keepwarm._introspection import home_namespace

T = TypeVar("T")
Rule = Callable[[Any, "BaseWalk"], object]


class Cursor(NamedTuple):
    """How far a stream or a random generator has come, which a hit can set as the call did."""

    tell: Callable[[Any], object]
    seek: Callable[[Any, Any], object]


class BaseWalk(ABC):
    """Collects the parts of a key, and the guards under which they stay true.

    This is the side of a walk that rules and the visitors of functions, classes and modules use.

    Functions, classes and modules are nodes. Each gets a unique name when first met and a part
    when visited, and whatever refers to it hashes only that name. So cycles need no care, and an
    edit changes just the part that was edited.
    """

    reads_installed_data = False
    """Whether attributes of installed modules count by value, as a compiler freezes them."""
    travels = False
    """Whether it is for compiled code, whose key is the same in a wheel as in a checkout."""
    tolerant = False
    """Whether to pass over objects that have no key. Such a walk finds changes, but is no key."""
    has_imported = False
    """Whether it ran an import, which may have added to a registry that was hashed before."""
    held: list[tuple[Sequence[Any], type]] | None = None
    """If a list: the members of each container hashed. For a dict or a type, names alternate."""

    def __init__(self, own: Iterable[str] = (), parent: BaseWalk | None = None) -> None:
        """`own` names top-level packages that count as the user's code even if installed."""
        self.own = frozenset(own)
        self.parent = parent
        self.can_ignore: bool = parent is not None and parent.can_ignore
        """Whether the user has `ignore=`, for an error to suggest."""
        self.parts = Parts()
        self.guards = Guards()
        self.objects: dict[str, Any] = {}
        """The nodes by name. Under one key, a name means the same thing in every process."""
        self.passed_around: set[int] = set()
        """The ids of the nodes that some value holds, and that code may thus hand to a library."""
        self.names_in_code: set[str] = set()
        self.extensions: dict[str, Callable[[], None]] = {}
        """Run when all else is visited, and again while they find more to visit."""
        self.bindings: dict[tuple[int, str], str] = {}
        self.place = ""
        """Where the value that is being hashed was found."""
        self._names: dict[int, str] = {}
        self._repeats: dict[str, int] = dict(parent._repeats) if parent else {}
        self._found_in: dict[str, str] = {}
        self._visiting = ""
        self._queue: deque[tuple[str, Any]] = deque()

    @abstractmethod
    def token(self, value: object, place: str) -> bytes:
        """Hash a value and guard its content. `place` says where it is, for an error."""

    @abstractmethod
    def rule_for(self, kind: type) -> Rule: ...

    @abstractmethod
    def stand_in_for(self, function: FunctionType) -> object:
        """What stands for a wrapper that a library made. None if it counts like any function."""

    @abstractmethod
    def cell_content(self, function: FunctionType, name: str, value: object) -> object:
        """What stands for a variable in the closure of a library's function."""

    def follows(self, package: Package) -> bool:
        """Whether an installed package's code counts by content, as the user's does."""
        return needs_editable_code(package)

    def uses_in(
        self, name: str, function: FunctionType, summary: CodeSummary
    ) -> tuple[list[list[str]], Collection[str]]:
        """The uses of globals that count in the user's function, and the cells that do not."""
        return summary.global_uses, ()

    def ignored_by(self, function: FunctionType) -> Collection[str]:
        """Names whose values do not count where this function holds or reads them."""
        return ()

    def counts_member(self, name: str, value: object) -> bool:
        """Whether an attribute of a class or function counts."""
        return True

    def slot_value(self, holder: object, name: str, value: object) -> object:
        """What stands for the value of a global, a cell or a class's member."""
        return value

    def as_before(self, holder: object, content: T) -> T:
        """The members of a container, less what was loaded into `holder` lazily.

        `content` is the holder itself, or what a rule has made of it. Whoever gives something else
        back has guarded it.
        """
        return content

    def pinned(self, obj: object, state: T, cursor: Cursor | None = None) -> T:
        """For rules: state that counts as a call finds it, and that the call may change.

        With a cursor, a hit changes it as the call did. Without, the change is housekeeping.
        """
        return state

    def cache_content(self, cached: Any) -> object:
        """What stands for the entries of an lru_cache."""
        return None

    def runs_compiled(self, holder: object, function: object, code: Callable[[], object]) -> None:
        """For rules: `holder` keeps code that was compiled from `function`, with older globals.

        `code` gives a value that stands for that code, or an empty one if there is none yet.
        """
        return

    def reads_library(self, start: str, value: object, path: Sequence[str]) -> None:
        """Code reads these attributes from an installed module or class, which is named `start`."""
        return

    def package_of(self, namespace: Mapping[str, Any]) -> Package | None:
        top = str(namespace.get("__name__")).partition(".")[0]
        is_followed = self.reads_installed_data or top in self.own
        if self.travels and is_followed and top in shipped_packages:
            return None
        return package_of(namespace)

    def opaque_package(self, namespace: Mapping[str, Any]) -> Package | None:
        """The package that stands for the module with these globals, if it is not followed."""
        package = self.package_of(namespace)
        if package is None or package is PYTHON or package is KEEPWARM:
            return package
        if namespace["__name__"].partition(".")[0] in self.own or self.follows(package):
            return None
        return package

    def home_of(self, obj: object) -> Package | None:
        """`opaque_package` for the module that an object says it comes from."""
        return self.opaque_package(home_namespace(obj))

    def depend_on(self, package: Package) -> None:
        package = PYTHON_SERIES if self.travels and package is PYTHON else package
        if package is not KEEPWARM and f"package {package.name}" not in self.parts.digests:
            for each in with_requirements(package):
                self.parts.digests[f"package {each.name}"] = each.digest
                self.parts.notes[f"package {each.name}"] = each.version

    def name_of(self, obj: object) -> str | None:
        return self._names.get(id(obj)) or (self.parent.name_of(obj) if self.parent else None)

    def name(self, obj: object, label: str) -> str:
        """Give an object a unique name in `objects`, without visiting it."""
        if known := self.name_of(obj):
            return known
        label = label.replace("#", "##")
        repeats = self._repeats[label] = self._repeats.get(label, 0) + 1
        name = label if repeats == 1 else f"{label} #{repeats}"
        self._names[id(obj)] = name
        self.objects[name] = obj
        return name

    def node(self, obj: Any) -> str:
        """Name a function, class, module or bare `object()`, and see that it is visited."""
        if known := self.name_of(obj):
            return known
        if type(obj) is object:
            return self.name(obj, "object")  # All that a sentinel has is not being another.
        is_module = issubclass(type(obj), ModuleType)
        name = self.name(obj, module_name(obj.__name__) if is_module else dotted_name(obj))
        self._found_in[name] = self._visiting
        self._queue.append((name, obj))
        return name

    def bind(self, name: str, value: object) -> str:
        """Add a part for a value. Gives its name, which is numbered if another value has it."""
        digest = blake3(self.token(value, name)).digest()
        unique, repeats = name, 1
        while (taken := self._digest_of(unique)) is not None and taken != digest:
            repeats += 1
            unique = f"{name} #{repeats}"
        self.parts.digests[unique] = digest
        return unique

    def _digest_of(self, name: str) -> bytes | None:
        found = self.parts.digests.get(name)
        return self.parent._digest_of(name) if found is None and self.parent else found
