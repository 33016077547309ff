"""The thread that makes a group's calls into C, and the objects that those calls make.

The C library wants one thread at a time in a group. Having it be a thread of its own also keeps
Python's main thread free to take Ctrl-C, and lets a loader work ahead. A call that Ctrl-C leaves
behind runs on, holding its arguments, and later calls queue behind it.
"""

import ctypes
import os
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future, wait
from queue import SimpleQueue
from typing import Any, TypeVar

from covey._errors import UnsupportedError
from covey._native import c

T = TypeVar("T")
_PATIENCE_SECONDS = 2.0
_Job = tuple[Future[Any], Callable[..., Any], tuple[Any, ...]]


def _serve_one(job: _Job | None) -> bool:
    if job is None:
        return False
    future, work, arguments = job
    try:
        future.set_result(work(*arguments))
    except BaseException as failure:
        future.set_exception(failure)
        # The failure refers to this frame, and a cycle would keep the callers' memory taken.
        del future, job
    return True


def _serve(jobs: SimpleQueue[_Job | None]) -> None:
    while _serve_one(jobs.get()):
        pass


class Caller:
    def __init__(self) -> None:
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._endings: set[Future[None]] = set()
        self._process = os.getpid()
        self._thread = threading.Thread(target=_serve, args=[self._jobs], name="covey", daemon=True)
        self._thread.start()
        weakref.finalize(self, self._jobs.put, None).atexit = False

    def submit(self, work: Callable[..., T], *arguments: Any) -> Future[T]:
        future: Future[T] = Future()
        self._jobs.put((future, work, arguments))
        return future

    def do(self, work: Callable[..., T], *arguments: Any) -> T:
        if self.is_own_thread():
            return work(*arguments)
        self.check_process()
        return self.submit(work, *arguments).result()

    def is_own_thread(self) -> bool:
        return threading.current_thread() is self._thread

    def is_in_own_process(self) -> bool:
        return os.getpid() == self._process

    def check_process(self) -> None:
        if not self.is_in_own_process():
            raise UnsupportedError(
                "a forked process, such as a DataLoader's worker, cannot use its parent's group"
            )

    def end(self, destroy: Callable[[int], None], pointer: int, needs: object) -> None:
        """Has the thread destroy an object. It never waits, since the garbage collector may call it
        on any thread."""
        future = self.submit(_destroy, destroy, pointer, needs)
        self._endings.add(future)
        future.add_done_callback(self._endings.discard)

    def wait_until_idle(self) -> bool:
        """For a process that is ending: waits for the calls so far, and returns whether they have
        ended. It soon gives up on one that Ctrl-C interrupted, which may wait for ever."""
        if not self.is_in_own_process():
            return False
        marker = self.submit(int)
        while not wait([marker], _PATIENCE_SECONDS).done:
            if not any(future.running() for future in list(self._endings)):
                return False
        return True


def _destroy(destroy: Callable[[int], None], pointer: int, needs: object) -> None:
    destroy(pointer)


class Handle:
    """An object of the C library. It keeps its `needs` alive, which begin as the arguments that it
    was made from. So it is destroyed before any handle among them."""

    def __init__(self, caller: Caller | None, create: str, destroy: Any, *arguments: Any) -> None:
        made = ctypes.c_void_p()
        if caller:
            caller.do(getattr(c, create), *arguments, made)
        else:
            getattr(c, create)(*arguments, made)
        self._as_parameter_ = made.value
        self.needs = list(arguments)
        ending = caller.end if caller else _destroy
        weakref.finalize(self, ending, destroy, made.value or 0, self.needs).atexit = False

    def __reduce__(self) -> str:
        raise TypeError("Covey's groups, states and tables cannot be copied or pickled")
