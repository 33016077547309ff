"""The calls in flight, their names and their handles. A recovery ends them all."""

import atexit
import contextlib
import functools
import itertools
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from typing import Any, NamedTuple

from covey._errors import ArgumentError, RestartError, WorkerLostError
from covey._group import init
from covey._native import c
from covey.horovod import _devices
from covey.horovod._channel import Channel
from covey.horovod._matching import Notice
from covey.horovod._process_sets import ProcessSet, global_process_set, members_of
from covey.horovod._wire import Link
from covey.horovod._work import Call

_WATCH_SECONDS = 0.1
_handle_numbers = itertools.count(1)
_lock = threading.RLock()


class Pending(NamedTuple):
    engine: "Engine"
    channel: Channel
    call: Call

    def wait(self) -> Call:
        """Returns the call once it has ended well."""
        call, began = self.call, time.monotonic()
        if not call.ended.is_set():
            with self.channel.awaited():
                while not call.ended.wait(_WATCH_SECONDS):
                    self.engine.watch(call, began)
        self.engine.free_names()
        if call.error:
            # A new error, since the call's own would be in a cycle with this frame.
            raise type(call.error)(*call.error.args)
        _devices.adopt(call.results)
        return call


class Engine:
    """For one generation of the group."""

    def __init__(self) -> None:
        self.link = Link(init())
        self.channels: dict[tuple[int, tuple[int, ...]], Channel] = {}
        self.handles: dict[int, tuple[Pending, Callable[[Call], Any]]] = {}
        self.optimizers: Counter[tuple[int | None, str]] = Counter()  # made, by set and label
        self._names: set[tuple[Channel, str]] = set()
        self._ended: deque[tuple[Channel, str]] = deque()
        self._timeout = c.py_group_timeout(self.link.group._handle)

    def submit(
        self, process_set: ProcessSet, calls: list[Call], claims_name: bool = False
    ) -> list[Pending]:
        """The others hear of the calls in one round."""
        members = members_of(process_set)
        assert process_set.process_set_id is not None
        key = (process_set.process_set_id, members)
        with _lock:
            if key not in self.channels:
                self.channels[key] = Channel(self.link, *key)
            channel = self.channels[key]
            for call in calls if claims_name else []:
                if (name := (channel, call.notice.key)) in self._names:
                    raise ArgumentError(
                        f"a call with the name of {call.notice.key} is in flight; synchronize that "
                        "first, or use another name"
                    )
                self._names.add(name)
                call.when_ending = functools.partial(self._ended.append, name)
        channel.add(calls)
        return [Pending(self, channel, call) for call in calls]

    def forget(self, number: int) -> None:
        """Ends the thread of a process set that has been closed."""
        with _lock:
            self.channels = {key: one for key, one in self.channels.items() if key[0] != number}

    def _progressed(self) -> float:
        return max(channel.progressed for channel in list(self.channels.values()))

    def free_names(self) -> None:
        """Called only where the program can learn that calls have ended, so that whether it may use
        a name again does not depend on the threads' speed."""
        with _lock:
            while self._ended:
                self._names.remove(self._ended.popleft())

    def watch(self, call: Call, began: float) -> None:
        """Raises if the group has failed, or if no call at all has ended for too long."""
        self.link.check()
        if time.monotonic() - max(began, self._progressed()) > self._timeout:
            transport = self.link.group._transport
            self.link.fail(
                WorkerLostError if transport and transport.can_regroup else RestartError,
                f"worker {self.link.group.rank} has waited {self._timeout:g} seconds for the "
                f"others to make its {call.notice.describe()}",
            )

    def drain(self) -> bool:
        """Gives the calls in flight a few seconds to end, and returns whether they have."""
        channels = list(self.channels.values())
        return sum(channel.wait_until_idle() for channel in channels) == len(channels)

    def stop(self) -> None:
        """After this no thread writes to the program's tensors."""
        self.link.failure = self.link.failure or (RestartError, "the calls in flight were ended")
        self.drain()


_engine: Engine | None = None


def current() -> Engine:
    """Raises while the group has failed and not recovered."""
    global _engine
    group = init()
    group._caller.check_process()
    with _lock:
        generation = group._generation
        if _engine is None:
            atexit.register(_end)
        if _engine is None or generation not in (_engine.link.generation, -1):
            _engine = Engine()
        engine = _engine
    if generation < 0:
        engine.link.fail(WorkerLostError, "the group has failed, and has not recovered")
    return engine


def abandon() -> None:
    """Before a recovery."""
    if _engine:
        with contextlib.suppress(WorkerLostError, RestartError):
            _engine.link.check()
        _engine.drain()


def finish() -> None:
    if _engine:
        _engine.drain()
        _engine.handles.clear()


def _end() -> None:
    if _engine and init()._caller.is_in_own_process() and not _engine.drain():
        _engine.stop()
    for channel in _engine.channels.values() if _engine and _engine.link.failure else []:
        channel.cut()


def submit(process_set: ProcessSet, call: Call, claims_name: bool = False) -> Pending:
    return current().submit(process_set, [call], claims_name)[0]


def agree(kind: str, own: Any = None, settings: Any = None) -> list[Any]:
    """Collective: every worker's `own`. It fails on all of them if their `settings` differ."""
    return submit(global_process_set, Call(Notice(kind, kind, settings, (), own))).wait().owns


def handle_for(pending: Pending, result: Callable[[Call], Any]) -> int:
    handle = next(_handle_numbers)
    pending.engine.handles[handle] = (pending, result)
    return handle


def poll(handle: int) -> bool:
    """Whether `synchronize` would return or raise at once."""
    engine = current()
    if handle not in engine.handles:
        raise ArgumentError(f"handle {handle} is unknown, synchronized, or from before a recovery")
    call = engine.handles[handle][0].call
    if call.is_open:
        engine.watch(call, call.began)
        return False
    engine.free_names()
    return True


def synchronize(handle: int) -> Any:
    """Waits for an asynchronous call, and returns its result. A handle that has been synchronized
    before, or is from before a recovery, gives None."""
    found = current().handles.pop(handle, None)
    return found and found[1](found[0].wait())
