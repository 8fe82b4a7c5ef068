"""Turns TensorRT's None and False into exceptions that carry its own words."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec, TypeVar

from ._errors import BuildCancelled, TensorRTError
from ._lease import Lease, behind
from ._recorder import WATCHED, ErrorRecorder, RecordedError
from ._slots import ERROR_RECORDER

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_LOST = RecordedError(1, "the error recorder is full, so the reason is lost: clear() it")


class _Watcher(ErrorRecorder):
    """Stays on a target for life, because the bindings keep every lease that was ever set."""

    def __init__(self, target: object) -> None:
        super().__init__(capacity=32, also_log=True)
        self.target = weakref.ref(target)
        self.attach(target)
        weakref.finalize(target, WATCHED.pop, id(target), None)


class _Counts(NamedTuple):
    kept: int = 0
    dropped: int = 0


_EMPTY = _Counts()


def call(method: Callable[Parameters, Result | None], /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
    """Calls a method of a TensorRT object, and raises `TensorRTError` where it fails.

    `call(context.execute_async_v3, stream)`. None and False mean failure, so it is not for yes-or-no questions.
    """
    target: Any = getattr(method, "__self__", None)
    # Whatever an empty recorder holds afterwards is this call's, so whose it is can be found out then.
    source, before = target.error_recorder if id(target) in WATCHED else None, _EMPTY
    if source is None or source.num_errors():
        source, before = _watch(target, method)
    result = method(*args, **kwargs)
    if result is None or result is False:
        errors = _errors_since(source, before)
        returns_nothing = result is None and (method.__doc__ or "").partition("\n")[0].endswith("-> None")
        if errors or not returns_nothing:
            raise _failure(method, errors)
    return result  # type: ignore[return-value]  # cast() would be one more call


def deserialize(runtime: Any, plan: object) -> Any:
    """`call(runtime.deserialize_cuda_engine, plan)`, but it looks at the runtime's recorder only after a failure.

    Loading leaves the processor's caches cold, and then that look costs a tenth of a small load.
    """
    if watcher := WATCHED.get(id(runtime)):
        watcher.clear()
        if (engine := runtime.deserialize_cuda_engine(plan)) is not None:
            return engine
        if _owner_of(ERROR_RECORDER.get(runtime)) is watcher:
            raise _failure(runtime.deserialize_cuda_engine, watcher.errors)
        # Another recorder has been assigned since, and only a second attempt can tell which of its errors are new.
    return call(runtime.deserialize_cuda_engine, plan)


def _failure(method: Any, errors: tuple[RecordedError, ...]) -> Exception:
    if any("BuildCanceled" in error.description for error in errors):
        return BuildCancelled("the build was cancelled")
    words = "; ".join(error.description for error in errors) or "it recorded no error, so see its log"
    return TensorRTError(f"{type(method.__self__).__name__}.{method.__name__} failed: {words}", errors)


def _watch(target: Any, method: object) -> tuple[Any, _Counts]:
    """The recorder or parser that will get the target's errors, and how many it has so far."""
    if not ERROR_RECORDER.exists_on(target):
        if hasattr(target, "get_error"):
            return target, _Counts(target.num_errors)
        raise TypeError(f"{method!r} is no method of a TensorRT object that reports errors")
    held = ERROR_RECORDER.get(target)
    WATCHED.pop(id(target), None)
    if held is not None and not isinstance(held, Lease):
        return held, _Counts(held.num_errors())
    owner = _owner_of(held)
    # An inherited watcher is shared with other objects, which may be serving other threads.
    if owner is None or (isinstance(owner, _Watcher) and owner.target() is not target):
        owner = _Watcher(target)
    if isinstance(owner, _Watcher):
        owner.clear()
        WATCHED[id(target)] = owner
    ledger = owner._ledger()
    return owner, _Counts(len(ledger.errors), ledger.dropped)


def _errors_since(source: Any, before: _Counts) -> tuple[RecordedError, ...]:
    if hasattr(source, "get_error"):
        found = map(source.get_error, range(before.kept, source.num_errors))
        return tuple(RecordedError(int(error.code()), str(error)) for error in found)
    if not isinstance(source, ErrorRecorder):
        indexes = range(before.kept, source.num_errors())
        if not indexes or (owner := _owner_of(behind(source, ERROR_RECORDER.interface))) is None:
            return tuple(RecordedError(int(source.get_error_code(i)), source.get_error_desc(i)) for i in indexes)
        source = owner
    now = source._ledger()
    lost = now.dropped > before.dropped and not isinstance(source, _Watcher)
    return (*now.errors[before.kept :], *[_LOST] * lost)


def _owner_of(held: object) -> ErrorRecorder | None:
    owner = held._owner() if isinstance(held, Lease) and not held._detached else None
    return owner if isinstance(owner, ErrorRecorder) else None
