"""Whether any code could tell if a slot was filled already.

It cannot if each read of the slot comes after a statement that fills it when it is empty, in the
same function or in one that is called first.
"""

from __future__ import annotations

import ast
import dis
import sys
from collections.abc import Collection, Iterable, Iterator
from itertools import pairwise
from types import CodeType, FrameType, FunctionType

from keepwarm._fingerprint.functions import is_generated
from keepwarm._fingerprint.packages import package_of
from keepwarm._introspection import code_of, codes_in, names_in, parameter_names
from keepwarm._state.lazy.idioms import Analysis, analysis_of, blocks_of
from keepwarm._state.lazy_sites import Site, Slot

_FOR_DISPLAY = ("__repr__", "__str__", "__del__")
_BYTECODE_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF")


def _spells(code: CodeType, names: Collection[str]) -> bool:
    texts = (each for inner in codes_in(code) for each in inner.co_consts if type(each) is str)
    # A private name is spelled with its class in front.
    spelled = {*names_in(code), *texts}
    return any(
        name in spelled or (name[:2] == "__" and any(each.endswith(name) for each in spelled))
        for name in names
    )


def _name_in(node: ast.AST) -> str | None:
    return getattr(node, "id", None) or getattr(node, "attr", None)


def _in_order(node: ast.AST, but: set[int]) -> Iterator[ast.AST]:
    if id(node) not in but:
        yield node
        for child in ast.iter_child_nodes(node):
            yield from _in_order(child, but)


class _Scan:
    """Goes through one function, and notes whether it reads the slot before it is filled."""

    def __init__(self, proof: _Proof, function: FunctionType, analysis: Analysis) -> None:
        self.reads_early = False
        self._proof, self._function, self._scope = proof, function, analysis.scope
        slot = proof.slot
        self._sites = {
            id(site.statements[0]): site
            for site in analysis.sites
            if any(each.name == slot.name and each.kind == slot.kind for each in site.slots)
            or (site.fills_more and proof.is_guarded_like(site))
        }
        self.entries = bool(self._block(analysis.tree.body, frozenset()))

    def _block(self, block: list[ast.stmt], filled: frozenset[str]) -> frozenset[str]:
        """`filled` holds the lookup keys that are sure to be there."""
        for statement in block:
            if site := self._sites.get(id(statement)):
                filled |= {each.key for each in site.slots}
            inner = list(blocks_of(statement))
            own = list(_in_order(statement, {id(part) for each in inner for part in each}))
            calls = [n for n, node in enumerate(own) if _name_in(node) in self._proof.fillers]
            if calls and self._proof.has_one_key:
                self._check([node for node in own[: calls[0]] if self._mentions(node)], filled)
                filled |= {self._proof.slot.key}
            self._check(own, filled)
            after = [self._block(each, filled) for each in inner]
            if isinstance(statement, ast.With | ast.AsyncWith | ast.Try):
                filled = after[0]
        return filled

    def _check(self, nodes: list[ast.AST], filled: frozenset[str]) -> None:
        slot, excused = self._proof.slot, set()
        is_filled = slot.key in filled or (slot.kind != "item" and bool(filled))
        for node in nodes:
            if slot.kind == "item" and (item := self._scope.slot_of(node)) and item.kind == "item":
                is_another = self._proof.has_one_key and isinstance(item.key_node, ast.Constant)
                if item.key in filled or (is_another and item.key != slot.key):
                    excused.add(id(item.holder_node))
        for node in nodes:
            if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del) or id(node) in excused:
                continue
            if self._mentions(node):
                self.reads_early |= slot.kind == "item" or not is_filled
            elif isinstance(node, ast.AugAssign) and self._mentions(node.target):
                self.reads_early = True
            elif _name_in(node) in self._proof.early_readers:
                self.reads_early |= not is_filled

    def _mentions(self, node: ast.AST) -> bool:
        proof, slot = self._proof, self._proof.slot
        match node:
            case ast.Name(name) if name == slot.name and not slot.is_attribute:
                if slot.owner:  # A default that serves as a cache.
                    return self._function is proof.loader
                is_same_scope = self._function.__globals__ is proof.loader.__globals__
                return is_same_scope and name not in self._scope.locals
            case ast.Attribute(holder, name) if name == slot.name:
                root = getattr(holder, "id", None)
                if (
                    root is not None
                    and root in self._scope.parameters[:1]
                    and _class_of(self._function)
                ):
                    return slot.is_attribute and proof.may_share_instances(self._function)
                return slot.is_attribute or (
                    root is not None and root not in self._scope.parameters
                )
            case ast.Call(_, [_, ast.Constant(name), *_]) | ast.alias(name):
                return name == slot.name and _name_in(getattr(node, "func", node)) in (
                    None,
                    "getattr",
                    "hasattr",
                )
        return False


def _class_of(function: FunctionType) -> str:
    owner = function.__qualname__.rpartition(".")[0]
    return "" if owner.endswith("<locals>") else owner


class _Proof:
    def __init__(
        self,
        loader: FunctionType,
        site: Site,
        slot: Slot,
        functions: list[FunctionType],
        classes: list[type],
    ) -> None:
        self._site = site
        self.loader, self.slot, self._classes = loader, slot, classes
        self.has_one_key = slot.kind != "item" or isinstance(slot.key_node, ast.Constant)
        self.fillers: set[str] = set()
        """The names of the functions after which the slot is filled."""
        self.early_readers: dict[str, FunctionType] = {}
        """Those that may be called only once it is."""
        self._functions = [
            each
            for each in functions
            if each.__name__ not in _FOR_DISPLAY and not is_generated(each)
        ]

    def is_guarded_like(self, site: Site) -> bool:
        """Whether a site makes the same test and the same calls as that which filled the slot."""
        return list(map(ast.dump, site.statements)) == list(map(ast.dump, self._site.statements))

    def may_share_instances(self, function: FunctionType) -> bool:
        wanted = {_class_of(function), _class_of(self.loader)}
        families = [{base.__qualname__ for base in cls.__mro__} for cls in self._classes]
        is_known = all(any(name in family for family in families) for name in wanted)
        return not is_known or any(wanted <= family for family in families)

    def _scans(self, names: set[str]) -> Iterator[tuple[FunctionType, _Scan | None]]:
        for function in self._functions:
            if _spells(code := code_of(function), names):
                analysis = analysis_of(code)
                yield function, analysis and _Scan(self, function, analysis)

    def holds(self, entry: object) -> bool:
        known = None
        while known != (known := set(self.fillers)):
            scans = list(self._scans({self.slot.name} | self.fillers))
            self.fillers |= {function.__name__ for function, scan in scans if scan and scan.entries}
        early: list[FunctionType] = []
        while True:
            scans = list(self._scans({self.slot.name, *self.early_readers}))
            new = [f for f, scan in scans if (not scan or scan.reads_early) and f not in early]
            if not new:
                return not any(each is entry or self._is_called_unseen(each) for each in early)
            early += new
            self.early_readers |= {function.__name__: function for function in new}

    def _is_called_unseen(self, function: FunctionType) -> bool:
        """Whether something may call it by other means than its name."""
        name = function.__name__
        if any(name in names_in(code_of(f)) for f in self._functions if f is not function):
            return False
        if name.endswith("__") or any(_spells(code_of(each), [name]) for each in self._functions):
            return True
        # A method that nothing names is never called, unless by a library's base class.
        owners = [cls for cls in self._classes if cls.__qualname__ == _class_of(function)]
        bases = (
            base
            for cls in owners
            for base in cls.__mro__
            if base.__module__ not in ("builtins", "abc", "typing")
        )
        return not owners or any(
            package_of(vars(sys.modules.get(b.__module__, ast))) and b.__module__ in sys.modules
            for b in bases
        )


def _is_given_one_value(loader: FunctionType, name: str, callers: Iterable[FunctionType]) -> bool:
    """Whether every mention of the function is a call that gives a parameter the same constant."""
    code, given = code_of(loader), set()
    position = parameter_names(code).index(name) - bool(_class_of(loader))
    for caller in callers:
        if loader.__name__ not in names_in(code_of(caller)):
            continue
        if not (analysis := analysis_of(code_of(caller))):
            return False
        nodes = list(ast.walk(analysis.tree))
        calls = {id(node.func): node for node in nodes if isinstance(node, ast.Call)}
        for node in (each for each in nodes if _name_in(each) == loader.__name__):
            if (call := calls.get(id(node))) is None:
                return False
            values = [each.value for each in call.keywords if each.arg in (name, None)]
            values += (
                call.args[: position + 1]
                if any(isinstance(a, ast.Starred) for a in call.args)
                else call.args[position : position + 1]
            )
            if analysis.scope.locals_among(
                n for v in values for n in ast.walk(v) if isinstance(n, ast.expr)
            ):
                return False
            given.add((id(caller.__globals__) if values else 0, *map(ast.dump, values)))
    return len(given) == 1 and position >= 0


def _functions_beside(loader: FunctionType) -> list[FunctionType]:
    """Those of its module, less their decorators."""
    found = []
    for value in list(loader.__globals__.values()):
        while (
            type(value) is not FunctionType
            and type(value).__module__.startswith(("keepwarm", "functools"))
            and hasattr(value, "__wrapped__")
        ):
            value = value.__wrapped__
        if type(value) is FunctionType and value.__globals__ is loader.__globals__:
            found.append(value)
    return found


def is_proved(
    loader: FunctionType,
    site: Site,
    entry: object,
    functions: list[FunctionType],
    classes: list[type],
) -> bool:
    """Whether a call of `entry`, which can reach these, gives the same if the site is filled."""
    if loader not in functions or (site.parameters and loader is entry):
        return False
    callers = {*functions, *_functions_beside(loader)} if site.parameters else ()
    return all(_is_given_one_value(loader, name, callers) for name in site.parameters) and all(
        _Proof(loader, site, slot, functions, classes).holds(entry) for slot in site.slots
    )


def later_reader(
    loader: FunctionType, site: Site, entry: object, reached: list[FunctionType]
) -> str | None:
    """The name of a slot that code around the call reads, and that a hit would leave empty."""
    frame: FrameType | None = sys._getframe()
    around = [(code_of(each), each.__globals__) for each in _functions_beside(loader)]
    while frame := frame and frame.f_back:
        if package_of(frame.f_globals) is None:
            around.append((frame.f_code, frame.f_globals))
    inside = {(each.__code__.co_filename, each.__code__.co_qualname) for each in reached}
    for slot in site.slots:
        for code, namespace in around:
            if (code.co_filename, code.co_qualname) in inside or slot.name not in code.co_names:
                continue
            is_at_home = namespace is loader.__globals__
            loads_it_itself = loader.__name__ in code.co_names and loader is not entry
            if not loads_it_itself and _uses_value(code, slot, is_at_home):
                return slot.name
    return None


def other_name(caches: Collection[int], known: Collection[str]) -> str | None:
    """A global by which the calling code holds one of these dicts, which is thus not private."""
    frame: FrameType | None = sys._getframe()
    while caches and (frame := frame and frame.f_back):
        for name in frame.f_code.co_names:
            value = frame.f_globals.get(name)
            if id(value) in caches and isinstance(value, dict) and name not in known:
                return name
    return None


def _uses_value(code: CodeType, slot: Slot, is_at_home: bool) -> bool:
    """Whether code does more with it than ask if it is loaded, which is to ask about the cache."""
    steps = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    for index, (step, after) in enumerate(pairwise(steps)):
        if step.argval != slot.name or step.opname not in _BYTECODE_LOADS:
            continue
        is_attribute = step.opname in _BYTECODE_LOADS[:2]
        is_it = is_attribute if slot.is_attribute else is_at_home != is_attribute
        is_test = "JUMP" in after.opname or after.opname in ("TO_BOOL", "UNARY_NOT")
        is_measured = any(each.argval == "len" for each in steps[max(index - 3, 0) : index])
        is_emptied = after.argval == "clear" or (
            after.argrepr == "None" and "CONST" in after.opname
        )
        if is_it and not (is_test or is_measured or is_emptied):
            return True
    return False
