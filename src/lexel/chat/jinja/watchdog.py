"""The time limit on all that a template makes Lexel do: compiling, running and studying it.

A thread raises an exception in any call that has run too long, so the call itself pays nothing.
That stops any Python code, but only between two calls into C. So `budget.py` and the limits on a
template's size keep each of those short.
"""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import ParamSpec, TypeVar

from lexel.errors import InputError

MAX_SECONDS: float = 3  # of processor time, so that a busy machine fails no sound template
_LOOK_SECONDS = 0.1
_IDLE_LOOKS = 50  # then the thread ends

P = ParamSpec("P")
T = TypeVar("T")


def timed(function: Callable[P, T]) -> Callable[P, T]:
    """`function`, stopped with an error after `MAX_SECONDS`. Timed calls within it share them."""

    @wraps(function)
    def call(*arguments: P.args, **named: P.kwargs) -> T:
        thread = threading.get_ident()
        if thread in _watchdog.starts:
            return function(*arguments, **named)
        try:
            try:
                _watchdog.add(thread)
                return function(*arguments, **named)
            finally:
                _watchdog.remove(thread)
        except BaseException as error:
            _watchdog.remove(thread)  # the watchdog or Ctrl-C may have cut the first try short
            if not isinstance(error, _Overdue):
                raise
        raise InputError(f"the chat template was stopped after running for {MAX_SECONDS} s")

    return call


class _Overdue(BaseException):
    """Not an `Exception`, which Jinja would swallow in places."""


class _Watchdog:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.starts: dict[int, float | None] = {}  # by thread, its clock when first looked at
        self._lock = threading.RLock()
        self._thread: threading.Thread | None = None
        self._dismissed = threading.Event()
        self._idle_looks = 0

    def add(self, thread: int) -> None:
        with self._lock:
            if self._thread is None:
                with suppress(RuntimeError):  # no thread can start while Python shuts down
                    watcher = threading.Thread(target=self._watch, name="lexel", daemon=True)
                    watcher.start()
                    self._thread = watcher
            self.starts[thread], self._idle_looks = None, 0

    def remove(self, thread: int) -> None:
        with self._lock:
            self.starts.pop(thread, None)

    def dismiss(self) -> None:
        """End the thread if it is idle, since Python warns of a fork beside threads."""
        if (watcher := self._thread) and not self.starts:
            self._dismissed.set()
            watcher.join(1)

    def _watch(self) -> None:
        share = 0.0  # for systems that cannot tell another thread's processor time
        while True:
            wall, processor = time.monotonic(), time.process_time()
            is_dismissed = self._dismissed.wait(_LOOK_SECONDS)
            passed = min(time.monotonic() - wall, time.process_time() - processor)
            with self._lock:
                self._dismissed.clear()
                self._idle_looks = 0 if self.starts else self._idle_looks + 1
                if not self.starts and (is_dismissed or self._idle_looks > _IDLE_LOOKS):
                    self._thread = None
                    return
                # One long wait may be for some other thread, so it alone stops nothing.
                share += min(passed, MAX_SECONDS / 2) / max(len(self.starts), 1)
                for thread, start in self.starts.items():
                    now = _processor_time(thread, share)
                    if start is not None and now - start > MAX_SECONDS:
                        _interrupt(thread)
                        start = None  # should a finalizer swallow it, it comes again
                    if start is None:
                        self.starts[thread] = now


def _processor_time(thread: int, estimate: float) -> float:
    if hasattr(time, "pthread_getcpuclockid"):
        return time.clock_gettime(time.pthread_getcpuclockid(thread))
    return estimate


def _interrupt(thread: int) -> None:
    import ctypes

    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(_Overdue))


_watchdog = _Watchdog()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_watchdog.dismiss, after_in_child=_watchdog.reset)
