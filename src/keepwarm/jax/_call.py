"""The first key: all that a call needs, looked up by its fingerprint, with no trace."""

from __future__ import annotations

import functools
import json
import time
from contextlib import ExitStack
from typing import Any, NamedTuple

import jax
import numpy as np

from keepwarm._config import Settings
from keepwarm._engine import Job, Lookup, Payload, UnusableEntryError, refuse, run_step
from keepwarm._engine.counting import count_miss
from keepwarm._engine.watched import WatchedRun, outside_conditions, unmet_condition
from keepwarm._errors import UncacheableError
from keepwarm._events import Miss, warn_once
from keepwarm._fingerprint import Parts, dotted_name
from keepwarm._fingerprint.guards import Guards
from keepwarm._observe import ReadPolicy, passing_through, replay
from keepwarm._store import Record
from keepwarm.jax import _environment, _picklers, _trace
from keepwarm.jax._internals import compiling, dispatch, tracing
from keepwarm.jax._overrides import overrides, settings
from keepwarm.jax._program import SEVERAL_HOSTS, Program, ProgramJob, is_on_several_hosts
from keepwarm.jax._references import References
from keepwarm.jax._walk import TraceWalk

_FORMAT = 1
_ONLY_JAX_RUNS = "it takes or closes over a Ref, a tracer or something else that is no plain array"
_STALE_CALLEE = (
    "JAX reuses the trace of a function that it calls, and something that this reads has changed "
    "since. Call jax.clear_caches() after such a change."
)
_STALE_ARRAY = (
    "it reads a NumPy array that was changed in place, and JAX reuses an earlier copy of that. "
    "Call jax.clear_caches() after such a change."
)


class NotAnExecutableError(UncacheableError):
    """Neither key applies, and the call is JAX's to run."""


class LoadedCall(NamedTuple):
    runner: dispatch.Runner
    program: Program | None = None
    meaning: str = ""


class CallJob(Job[LoadedCall]):
    backend = "jax"

    def __init__(self, call: dispatch.ParsedCall, adopted: bool = False) -> None:
        self._call = call
        self._function = dispatch.function_of(call.jitted)
        self.name = dotted_name(call.jitted)
        self._adopted = adopted
        self._overrides = overrides.get()
        self.in_users_code = False
        """Stays true if the trace raises."""
        self.compiled = False
        self.key = ""
        self.guards: Guards | None = None
        self.payload: Payload | None = None
        self._obstacle: str | None = None
        """Why the trace that was made cannot stand for later ones."""

    def settings(self) -> Settings:
        return self._overrides.settings()

    def parts(self) -> Parts:
        if is_on_several_hosts():
            raise NotAnExecutableError(SEVERAL_HOSTS)
        if not self._call.has_only_arrays():
            raise NotAnExecutableError(_ONLY_JAX_RUNS)
        self._walk = TraceWalk.for_call(self._call)
        self._walk.bind("the format", _FORMAT)
        if (tag := self._overrides.tag) is not None:
            self._walk.bind("the tag", tag)
        self._references = References(self._walk)
        self.guards = self._walk.guards
        return self._walk.parts

    def build(self) -> LoadedCall:
        walk, now = self._walk, _trace.Epoch(self._walk)
        again = functools.partial(TraceWalk.for_call, self._call)
        self._run = observer = WatchedRun(walk, again, ReadPolicy(self.name, has_options=False))
        # Where JAX would reuse a trace that may be stale, so does this call.
        doubtful = list(_trace.doubtful_epochs(walk, now, self._function))
        replays = _trace.FirstUse.replays
        reads_old_copy = any(map(tracing.has_outdated_copy, walk.met.values()))
        lowered = self._lower(doubtful[0] if doubtful else now, observer)
        job = ProgramJob(lowered)
        meaning = _trace.meaning_of(job.parts().key(), lowered)
        self._obstacle = _STALE_ARRAY if reads_old_copy else self._side_effect()
        if doubtful and not self._obstacle:
            fresh = self._lower(_trace.Epoch(walk), observer)
            same = _trace.meaning_of(ProgramJob(fresh).parts().key(), fresh) == meaning
            self._obstacle = None if same else _STALE_CALLEE
        if _trace.FirstUse.replays != replays:
            self._obstacle = self._obstacle or _STALE_CALLEE
        return self._compile(job, meaning)

    def _side_effect(self) -> str | None:
        """What the trace did besides making a program. A hit would do none of it."""
        with jax.transfer_guard("allow"):
            changes = self._run.changes()
        if changes:
            return f"tracing it changes {self._run.describe(changes[0])}"
        return "tracing it moves a stream or a generator on" if self._run.state.moves() else None

    def build_as_jax_would(self) -> LoadedCall:
        return self._compile(
            ProgramJob(self._lower(None, passing_through(ReadPolicy(self.name)))), ""
        )

    def _lower(self, epoch: _trace.Epoch | None, *watchers: Any) -> jax.stages.Lowered:
        call = self._call
        with ExitStack() as stack:
            for context in (_trace.context(epoch), *watchers):
                stack.enter_context(context)
            self.in_users_code = True
            traced = call.jitted.trace(*call.args, **call.kwargs)
            self.in_users_code = False
            if (lowered := dispatch.lower(traced)) is None:
                raise NotAnExecutableError(_ONLY_JAX_RUNS)
            return lowered

    def _compile(self, job: ProgramJob, meaning: str) -> LoadedCall:
        code, self.compiled = run_step(job)
        program = job.program(code)
        self.key = job.parts().key()
        compiled = program.compiled
        runner = dispatch.Runner(
            compiling.executable_of(compiled), compiling.constants_of(compiled), compiled.out_tree
        )
        self._devices = job.request.devices
        return LoadedCall(runner, program, meaning)

    def dump(self, value: LoadedCall) -> Payload:
        assert self.payload
        return self.payload

    def pack(self, value: LoadedCall) -> Payload:
        assert value.program
        compiled, code = value.program
        assert isinstance(code, bytes)
        if self._obstacle:
            raise UncacheableError(self._obstacle)
        callbacks, references = compiling.callbacks_of(compiled), self._references
        header = {
            "meaning": value.meaning,
            "devices": [[device.platform, device.id] for device in self._devices],
            "target": _environment.target_of(self._devices),
            "printing": _print_options() if callbacks else None,
        }
        outputs = compiled.out_tree, compiling.constants_of(compiled)
        segments = [
            json.dumps(header).encode(),
            code,
            _picklers.dump_frame(compiling.frame_of(compiled), references),
            _picklers.dump_callbacks(callbacks, references),
            _picklers.dump_values(outputs, references),
        ]
        return Payload(segments, self._run.conditions())

    def refuses(self, record: Record) -> Miss | None:
        return unmet_condition(record.conditions, ReadPolicy(self.name), self._walk)

    def load(self, segments: list[memoryview]) -> LoadedCall:
        header, code, *pickles = segments
        stored = json.loads(bytes(header))
        if stored["printing"] not in (None, _print_options()):
            raise UnusableEntryError("NumPy's print options changed")
        try:
            # The key covers the default devices, and these may be others.
            devices = [self._references.find(("device", *each)) for each in stored["devices"]]
            if stored["target"] != _environment.target_of(devices):
                raise UnusableEntryError("it was compiled for other hardware")
            frame, callbacks, (out_tree, constants) = (
                _picklers.restore(each, self._references) for each in pickles
            )
            executable = compiling.load(bytes(code), frame, callbacks)
        except UnusableEntryError:
            raise
        except Exception as fault:
            # Such as a pytree class or a foreign function that only tracing registers.
            raise UnusableEntryError(f"it cannot be loaded without a trace ({fault})") from fault
        return LoadedCall(dispatch.Runner(executable, constants, out_tree))

    def matches(self, segments: list[memoryview], value: LoadedCall) -> bool:
        stored: str = json.loads(bytes(segments[0]))["meaning"]
        return stored == value.meaning

    def must_be_traced(self, cause: Exception) -> None:
        """Say that only the second key applies."""
        text = str(cause)
        if settings().mode == "require" or (settings().strict and not self._adopted):
            refuse(self.name, UncacheableError(text))
        if not self._adopted:  # Whoever wrote it did not ask for keepwarm, so the log will do.
            warn_once(
                f"{self.name} is traced at every start, and only compiling is saved: {text}",
                topic=("traced", self.name),
            )

    def outcome(self, cause: str) -> str:
        return (
            cause if self.compiled else f"{cause}; the program is the same, so it was only traced"
        )


def _print_options() -> str:
    """`jax.debug.print` keeps the ones that it was traced under."""
    return repr(np.get_printoptions())


class _LookupWithSecondKey(Lookup[LoadedCall]):
    """A lookup whose job, when it cannot be stored, has been saved under its second key."""

    job: CallJob

    def finish(self, value: LoadedCall, seconds: float | None = None) -> None:
        job, miss = self.job, self._miss
        assert value.program
        obstacle = None
        if self.settings.writes and isinstance(value.program.code, bytes):
            try:
                job.payload = job.pack(value)
            except Exception as cause:  # Pickle raises all kinds.
                obstacle, miss = cause, Miss("uncacheable", str(cause))
        self._miss = miss._replace(detail=job.outcome(miss.detail))
        super().finish(value, seconds)
        if obstacle:
            job.must_be_traced(obstacle)

    def save(self, value: LoadedCall, seconds: float) -> None:
        if self.job.payload:
            super().save(value, seconds)


def runner_for(job: CallJob) -> dispatch.Runner:
    """Load the executable, or trace and look it up by its program, or compile it."""
    try:
        lookup = _LookupWithSecondKey(job)
    except NotAnExecutableError:
        raise
    except UncacheableError as cause:
        return _by_program_alone(job, cause)
    loaded, entry = lookup.fetch_or_build()
    job.key = lookup.address.key
    if entry:
        conditions = outside_conditions(entry.record.conditions)
        replay(ReadPolicy(job.name).for_callers(conditions, entry.record.created))
    return loaded.runner


def _by_program_alone(job: CallJob, cause: UncacheableError) -> dispatch.Runner:
    if settings().mode == "require":
        job.must_be_traced(cause)
    started = time.perf_counter()
    loaded = job.build_as_jax_would()
    miss = Miss("uncacheable", job.outcome(str(cause)))
    count_miss(job.subject(), miss, time.perf_counter() - started, settings())
    job.must_be_traced(cause)
    return loaded.runner
