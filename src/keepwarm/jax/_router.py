"""The way of a call that JAX's dispatcher has not seen before."""

from __future__ import annotations

import functools
import weakref
from typing import Any

from keepwarm._engine import refuse
from keepwarm._engine.counting import count_hit, count_miss
from keepwarm._errors import KeepwarmError, KeepwarmWarning, UncacheableError
from keepwarm._events import Miss, Subject
from keepwarm._fingerprint import dotted_name
from keepwarm._fingerprint.snapshot import Snapshot
from keepwarm.jax._call import CallJob, NotAnExecutableError, runner_for
from keepwarm.jax._internals import dispatch
from keepwarm.jax._overrides import settings
from keepwarm.jax._trace import FirstUse

# The arguments are invalid, which JAX says better, or a private function has changed.
_INVALID_CALL = (AttributeError, OverflowError, TypeError, ValueError)


def routed(jitted: Any, adopted: bool) -> Any:
    """A function of the very type that `jax.jit` gives, with the cache behind it."""
    router = _Router(jitted, adopted)
    front = dispatch.dispatcher(jitted, router)
    front.__keepwarm_job__ = router.job
    front.clear_cache = functools.partial(dispatch.forget, front)
    return front


class _Router:
    """Finds the executable for a call. The dispatcher then runs such calls without Python."""

    def __init__(self, jitted: Any, adopted: bool) -> None:
        self._jitted = jitted
        self._adopted = adopted
        self.keys: set[str] = set()
        """Those of the executables that it has run, for the keys of its callers."""
        self._used: weakref.WeakSet[dispatch.CallSlot] = weakref.WeakSet()

    def __call__(self, /, *args: Any, **kwargs: Any) -> dispatch.Reply:
        found = self._slot_for(args, kwargs)
        if found is None:
            self._supply_earlier_trace(args, kwargs)
            return dispatch.leave_to_jax(self._jitted, args, kwargs)
        call, slot = found
        if not slot.settled:
            return self._first_call(call, slot)
        if slot.runner is None:
            return dispatch.leave_to_jax(self._jitted, args, kwargs)
        if slot not in self._used:  # Another wrapper of the same function loaded it.
            self._used.add(slot)
            count_hit(self._subject(), 0.0, settings())
        return slot.runner(call.leaves)

    def _supply_earlier_trace(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if not (uses := dispatch.first_uses_of(self._jitted)):
            return
        try:
            call = dispatch.ParsedCall(self._jitted, args, kwargs)
            first = uses.get(call.kind_of_trace())
        except _INVALID_CALL:
            return
        if first:
            first.supply_trace(call)

    def _slot_for(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[dispatch.ParsedCall, dispatch.CallSlot] | None:
        if not dispatch.is_plain_call() or (now := settings()).mode == "off":
            return None
        try:
            call = dispatch.ParsedCall(self._jitted, args, kwargs)
            return call, call.slot(now.dir, now.mode)
        except _INVALID_CALL:
            return None

    def _first_call(self, call: dispatch.ParsedCall, slot: dispatch.CallSlot) -> dispatch.Reply:
        job = CallJob(call, self._adopted)
        try:
            runner = self._runner_for(job, call)
        except NotAnExecutableError as cause:
            self._refuse(job.name, str(cause))
            slot.settled = True
            fault = None
        except (KeepwarmError, KeepwarmWarning):
            raise
        except Exception as unexpected:
            if job.in_users_code:
                raise
            fault = f"caching it raised {type(unexpected).__name__}: {unexpected}"
        else:
            slot.runner, slot.settled = runner, True
            self.keys.add(job.key)
            self._used.add(slot)
            return runner(call.leaves)
        reply = dispatch.leave_to_jax(self._jitted, call.args, call.kwargs)
        if fault:  # JAX did not meet it too, so it was ours.
            slot.settled = True
            self._refuse(job.name, fault)
        return reply

    def _runner_for(self, job: CallJob, call: dispatch.ParsedCall) -> dispatch.Runner:
        uses, kind = dispatch.first_uses_of(self._jitted), call.kind_of_trace()
        if first := uses.get(kind):  # With arguments on other devices.
            with first.snapshot.restored():
                return runner_for(job)
        runner = runner_for(job)
        if job.guards:
            uses[kind] = FirstUse(Snapshot(job.guards))
        return runner

    def _subject(self) -> Subject:
        return Subject(CallJob.backend, dotted_name(self._jitted), settings().dir)

    def _refuse(self, name: str, cause: str) -> None:
        count_miss(self._subject(), Miss("uncacheable", cause), 0.0, settings())
        if not self._adopted or settings().mode == "require":
            refuse(name, UncacheableError(cause))

    def job(self, /, *args: Any, **kwargs: Any) -> CallJob:
        return CallJob(dispatch.ParsedCall(self._jitted, args, kwargs))

    def __keepwarm_key__(self) -> object:
        return self._jitted

    def __reduce__(self) -> Any:
        return _unpickled, (*dispatch.recipe_of(self._jitted), self._adopted)


def _unpickled(function: Any, options: Any, adopted: bool) -> _Router:
    return _Router(dispatch.from_recipe(function, options), adopted)
