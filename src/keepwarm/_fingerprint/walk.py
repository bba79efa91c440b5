"""The walk over everything that a value can reach."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from types import FunctionType, ModuleType
from typing import Any, TypeVar

from blake3 import blake3

from keepwarm._errors import UncacheableError
from keepwarm._fingerprint import rules
from keepwarm._fingerprint.bytecode import CodeSummary
from keepwarm._fingerprint.classes import visit_class
from keepwarm._fingerprint.functions import visit_function
from keepwarm._fingerprint.guards import Guards, digest_of_plain
from keepwarm._fingerprint.modules import visit_module
from keepwarm._fingerprint.names import dotted_name, module_name
from keepwarm._fingerprint.packages import (
    KEEPWARM,
    PYTHON,
    Package,
    needs_editable_code,
    package_of,
    with_requirements,
)
from keepwarm._fingerprint.parts import Parts
from keepwarm._fingerprint.values import Hashed, UnkeyableError, ValueHasher
from keepwarm._introspection import home_namespace

T = TypeVar("T")

_LONGEST_PATH = 8


def fingerprint(obj: object) -> str:
    """A hex digest of any object, with all the code and data that it can reach.

    Raises UncacheableError, with the path to the cause, if part of it has no key.
    """
    walk = Walk.of(obj)
    try:
        walk.add("value", obj)
        return walk.parts.key()
    finally:
        walk.release()


class Walk:
    """Collects the parts of a key, and the guards under which they stay true.

    Functions, classes and modules are nodes. Each gets a unique name when first met and a part
    when visited, and whatever refers to it hashes only that name. So cycles need no care, and an
    edit changes just the part that was edited.
    """

    reads_installed_data = False
    """Whether attributes of installed modules count by value, as a compiler freezes them."""
    tolerant = False
    """Whether to pass over objects that have no key. Such a walk finds changes, but is no key."""
    has_imported = False
    """Whether it ran an import, which may have added to a registry that was hashed before."""
    held: list[tuple[Sequence[Any], type]] | None = None
    """If a list: the members of each container hashed. For a dict or a type, names alternate."""

    def __init__(self, own: Iterable[str] = (), parent: Walk | None = None) -> None:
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
        self._values = ValueHasher(self)
        self.guards.items.append((rules.revision, "number", rules.revision["number"]))

    @classmethod
    def of(cls, function: object) -> Walk:
        """A walk in which the package that defines `function` is the user's code."""
        module = getattr(function, "__module__", None) if hasattr(function, "__name__") else None
        return cls(own=[module.partition(".")[0]] if isinstance(module, str) else [])

    def fork(self) -> Walk:
        """A walk for more values, such as a call's arguments, that adds only what is new."""
        return type(self)(self.own, self)

    def probe(self) -> Walk:
        """A fork that hashes a value again, to see whether it has changed."""
        return self.fork()

    def add(self, name: str, value: object, note: str | None = None) -> None:
        """Add a part for the value, and parts for all that it reaches."""
        name = self.bind(name, value)
        if note is not None:
            self.parts.notes[name] = note
        self.finish()

    def finish(self) -> None:
        while True:
            while self._queue:
                self._visit(*self._queue.popleft())
            self._visiting = ""
            known = len(self.parts.digests)
            for extend in list(self.extensions.values()):
                extend()
            if not self._queue and len(self.parts.digests) == known:
                self.note_hashed(self._values.hand_over())
                return

    def note_hashed(self, hashed: dict[int, Hashed]) -> None:
        """Told of the containers and instances that were met, many of which only rules made."""

    def follows(self, package: Package) -> bool:
        """Whether an installed package's code counts by content, as the user's does."""
        return needs_editable_code(package)

    def rule_for(self, kind: type) -> rules.Rule:
        return rules.rule_for(kind)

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

    def pinned(self, obj: object, state: T, cursor: rules.Cursor | None = None) -> T:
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

    def reads_library(self, start: str, value: object, path: Sequence[str]) -> None:
        """Code reads these attributes from an installed module or class, which is named `start`."""

    def opaque_package(self, namespace: Mapping[str, Any]) -> Package | None:
        """The package that stands for the module with these globals, if it is not followed."""
        package = package_of(namespace)
        if package is None or package is PYTHON or package is KEEPWARM:
            return package
        if namespace["__name__"].partition(".")[0] in self.own or self.follows(package):
            return None
        return package

    def home_of(self, obj: object) -> Package | None:
        """`opaque_package` for the module that an object says it comes from."""
        return self.opaque_package(home_namespace(obj))

    def depend_on(self, package: Package) -> None:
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

    def token(self, value: object, place: str) -> bytes:
        """Hash a value and guard its content. `place` says where it is, for an error."""
        if type(value) is FunctionType:
            if place.startswith(("argument ", "closure ")):
                self.passed_around.add(id(value))
            return b"&" + blake3(self.node(value).encode(errors="surrogatepass")).digest()
        self.place = place
        try:
            token, opaque = self._values.token(value)
        except UnkeyableError as culprit:
            ignore = " name it in memoize's ignore=," if self.can_ignore else ""
            raise UncacheableError(
                f"{self._path_to(place)}{culprit.attributes}: {culprit} has no key. Give its type "
                f"one with keepwarm.register(),{ignore} or keep it out of the function's reach."
            ) from culprit.__cause__
        if opaque:
            # An argument is checked once at most, and a global table at each call.
            plain = None if place.startswith("argument ") else digest_of_plain(value)
            self.guards.contents.append(
                lambda: (
                    (plain is not None and plain == digest_of_plain(value))
                    or self._still_gives(value, token)
                )
            )
        return token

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

    def _visit(self, name: str, obj: Any) -> None:
        self._visiting = name
        if type(obj) is FunctionType:
            visit_function(self, name, obj)
        elif issubclass(type(obj), type):
            visit_class(self, name, obj)
        else:
            visit_module(self, name, obj)

    def _still_gives(self, value: object, token: bytes) -> bool:
        probe = self.probe()
        probe.tolerant = self.tolerant
        try:
            return probe._values.token(value)[0] == token and not probe.has_met_more()
        except (UnkeyableError, UncacheableError):
            return False
        finally:
            probe.release()

    def has_met_more(self) -> bool:
        """For a probe: whether it met something that its parent has not visited."""
        return bool(self.objects)

    def release(self) -> None:
        """Let go of all that was met, which the cycles of a walk would keep until a collection."""
        vars(self).clear()

    def _path_to(self, place: str) -> str:
        steps, node = [place], self._visiting
        while node:
            steps.append(node)
            node = self._found_in.get(node, "")
        if len(steps) > _LONGEST_PATH:
            steps[_LONGEST_PATH // 2 : -_LONGEST_PATH // 2] = ["..."]
        return " -> ".join(reversed(steps))
