"""One executable in one file.

file   := MAGIC, the XXH3-128 of the rest, the header's length (4 bytes), header, segments
header := JSON: what it needs of the machine, and the sizes of the segments
"""

# Much of JAX has no annotations.
# mypy: allow-untyped-calls

from __future__ import annotations

import json
import os
import pickle
import sys
import tempfile
from itertools import accumulate, pairwise
from typing import Any

import jax
from jax.experimental import serialize_executable
from xxhash import xxh3_128_digest

from keepwarm._errors import KeepwarmError, UncacheableError
from keepwarm._events import printable
from keepwarm.jax import _environment, _internals, _picklers, _program
from keepwarm.jax._references import References
from keepwarm.jax._walk import TraceWalk

MAGIC = b"keepwarm jax executable 1\n"
_CHECKSUM_END = len(MAGIC) + 16
# ELF and Mach-O.
_OBJECT_FILE_MARKS = (b"\x7fELF", b"\xcf\xfa\xed\xfe")
_NEEDS_KERNELS = ("kind=kLoop", "to_apply=")
_USE_COMPILE_LOWERED = "Compile it with keepwarm.jax.compile_lowered()"


class LoadError(KeepwarmError):
    """A saved executable is damaged, or was made for another version, platform or devices."""


def save(compiled: jax.stages.Compiled, path: str | os.PathLike[str]) -> None:
    """Write a compiled function to one file. Raises UncacheableError if it cannot be stored."""
    if not isinstance(compiled, jax.stages.Compiled):
        raise TypeError(
            "save() takes what .compile() or compile_lowered() gives, "
            f"not {type(compiled).__module__}.{type(compiled).__qualname__}"
        )
    if isinstance(compiled, _AwaitsItsTree):
        content = compiled.content
    else:
        try:
            content = _encode(compiled)
        except Exception as cause:  # Pickle raises all kinds.
            raise UncacheableError(f"cannot save {os.fspath(path)}: {cause}") from cause
    with tempfile.TemporaryDirectory(dir=os.path.dirname(os.path.abspath(path))) as folder:
        with open(draft := os.path.join(folder, "draft"), "wb") as file:
            file.write(content)
        os.replace(draft, path)


def _requirements(devices: list[Any]) -> dict[str, str]:
    return {
        "Python": "{}.{}".format(*sys.version_info),
        **_environment.target_of(devices),
        "XLA flags": " ".join(_environment.compiler_flags()),
        "jax_enable_x64": str(jax.config.values["jax_enable_x64"]),
    }


def _describe_tree(tree: Any) -> tuple[str, References]:
    """Functions and classes count by name alone, as the file does not depend on their code."""
    walk = TraceWalk()
    return walk.token_of(tree).hex(), References(walk)


def _encode(compiled: Any) -> bytes:
    devices = compiled.runtime_executable().local_devices()
    tree_digest, references = _describe_tree(compiled.in_tree)
    nothing = References(TraceWalk())
    if _internals.KNOWN:
        compiling = _internals.compiling
        frame = compiling.frame_of(compiled), jax.tree.leaves(compiled.args_info)
        devices = list(frame[0].device_list)
        executable = [
            _program.serialized.get(compiled) or _machine_code(compiled),
            _picklers.dump_frame(frame, nothing),
            _picklers.dump_callbacks(compiling.callbacks_of(compiled), nothing),
            _picklers.dump_values(compiling.constants_of(compiled), nothing),
        ]
    else:
        executable = [serialize_executable.serialize(compiled)[0]]
        _check_is_whole(executable[0], compiled)
    trees = [_pickled_if_faithful(compiled.in_tree)]
    trees.append(_picklers.dump_values(compiled.out_tree, references))
    segments = trees + executable
    header = {
        "requires": _requirements(devices),
        "platform": devices[0].platform,
        "devices": [device.id for device in devices],
        "device count": len(jax.devices(devices[0].platform)),
        "tree": tree_digest,
        "leaves": [compiled.in_tree.num_leaves, compiled.out_tree.num_leaves],
        "sizes": [len(segment) for segment in segments],
    }
    text = json.dumps(header).encode()
    body = b"".join([len(text).to_bytes(4), text, *segments])
    return MAGIC + xxh3_128_digest(body) + body


def _pickled_if_faithful(tree: Any) -> bytes:
    """A tree that holds closures or local classes equals no copy, so the live one is awaited."""
    try:
        data = pickle.dumps(tree)
        return data if pickle.loads(data) == tree else b""
    except (pickle.PickleError, AttributeError, TypeError, ValueError):
        return b""


def _machine_code(compiled: jax.stages.Compiled) -> bytes:
    compiling = _internals.compiling
    try:
        code = compiling.serialize(compiled.runtime_executable())
        _check_is_whole(code, compiled)
    except (jax.errors.JaxRuntimeError, UncacheableError) as cause:
        if (fresh := compiling.compile_again(compiled)) is None:
            raise UncacheableError(f"{cause} {_USE_COMPILE_LOWERED}.") from cause
        code = compiling.serialize(fresh)
    return code


def _check_is_whole(code: bytes, compiled: Any) -> None:
    on_cpu = compiled.runtime_executable().client.platform == "cpu"
    if on_cpu and not any(mark in code for mark in _OBJECT_FILE_MARKS):
        text = compiled.as_text()
        if any(mark in text for mark in _NEEDS_KERNELS):
            raise UncacheableError("it was loaded from a cache, and XLA has dropped its kernels.")


def load(path: str | os.PathLike[str]) -> jax.stages.Compiled:
    """Read what `save` wrote. The file holds code that will run, so trust its source.

    Raises LoadError, with the cause, if it is damaged or was not made for this machine.
    """
    with open(path, "rb") as file:
        content = file.read(len(MAGIC))
        if content == MAGIC:
            content += file.read()
    try:
        return _decode(content)
    except Exception as cause:  # Pickle raises all kinds.
        raise LoadError(printable(f"cannot load {os.fspath(path)}: {cause}")) from cause


def _decode(content: bytes) -> jax.stages.Compiled:
    if not content.startswith(MAGIC):
        raise LoadError("it was not written by keepwarm.jax.save(), or by a later one")
    body = content[_CHECKSUM_END:]
    if xxh3_128_digest(body) != content[len(MAGIC) : _CHECKSUM_END]:
        raise LoadError("it is damaged, and fails its checksum")
    start = 4 + int.from_bytes(body[:4])
    header = json.loads(body[4:start])
    devices = _check_machine(header)
    bounds = pairwise(accumulate(header["sizes"], initial=start))
    in_tree, out_tree, *executable = (body[begin:end] for begin, end in bounds)
    if not in_tree:
        return _AwaitsItsTree(content, header, out_tree, _Executable(executable, devices))
    tree = pickle.loads(in_tree)
    outputs = _picklers.restore(out_tree, _describe_tree(tree)[1])
    return _Executable(executable, devices).with_trees(tree, outputs)


def _check_machine(header: dict[str, Any]) -> list[Any]:
    """The devices to run on, in the order that it was compiled for."""
    platform, wanted, count = header["platform"], header["devices"], header["device count"]
    try:
        present = {device.id: device for device in jax.devices(platform)}
    except RuntimeError:
        raise LoadError(f"it is for the platform {platform}, which JAX does not find") from None
    if len(present) != count or not present.keys() >= set(wanted):
        raise LoadError(
            f"it was saved for another device layout: devices {wanted} of {count} on {platform}, "
            f"and here there are {list(present)}"
        )
    devices = [present[number] for number in wanted]
    for name, here in _requirements(devices).items():
        if (there := header["requires"][name]) != here:
            if name == "hardware":
                raise LoadError("it was compiled for other hardware, such as another kind of CPU")
            version = " version" * (name in ("Python", "JAX", "jaxlib"))
            raise LoadError(f"it was saved with {name}{version} {there!r}, and here it is {here!r}")
    return devices


class _Executable:
    def __init__(self, segments: list[bytes], devices: list[Any]) -> None:
        self._code, *pickles = segments
        self._devices = devices
        self._loaded = None
        if pickles:
            nothing = References(TraceWalk())
            (frame, self._infos), callbacks, self._constants = (
                _picklers.restore(each, nothing) for each in pickles
            )
            self._loaded = _internals.compiling.load(self._code, frame, callbacks)

    def with_trees(self, in_tree: Any, out_tree: Any) -> jax.stages.Compiled:
        if self._loaded:
            infos = in_tree.unflatten(self._infos)
            compiled = _internals.compiling.as_compiled(
                self._loaded, self._constants, infos, out_tree
            )
            _program.serialized[compiled] = self._code
            return compiled
        if b"lapack_" in self._code:  # Lowering any routine makes them all ready.
            jax.jit(jax.lax.linalg.cholesky).lower(jax.ShapeDtypeStruct((1, 1), "float32"))
        public: jax.stages.Compiled = serialize_executable.deserialize_and_load(
            self._code, in_tree, out_tree, self._devices[0].client, self._devices
        )
        return public


class _AwaitsItsTree(jax.stages.Compiled):
    """A loaded function that takes the structure of its arguments from the call."""

    def __init__(
        self, content: bytes, header: dict[str, Any], out_tree: bytes, executable: _Executable
    ) -> None:
        self.content = content
        self._source = header["tree"], out_tree, executable
        inputs, outputs = ((0,) * count for count in header["leaves"])
        # Until then, `as_text` and the like see flat arguments.
        self._bound = executable.with_trees(*map(jax.tree.structure, ((inputs, {}), outputs)))
        self._tree: Any = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._bound, name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        tree = jax.tree.structure((args, kwargs))
        if self._tree is None or tree != self._tree:
            wanted, out_tree, executable = self._source
            digest, references = _describe_tree(tree)
            if digest != wanted:
                raise TypeError(
                    "the arguments' structure is not the one that this function was compiled for"
                )
            self._bound = executable.with_trees(tree, _picklers.restore(out_tree, references))
            self._tree = tree
        return self._bound(*args, **kwargs)
