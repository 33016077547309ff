"""Messages that move beside the group's own collectives, from any number of threads.

The group's thread starts each batch, and never waits long for one. So a peer that has yet to answer
holds up only the thread that is waiting for it.
"""

import ctypes
import time
from collections.abc import Callable
from concurrent import futures
from datetime import timedelta
from typing import Any, NamedTuple, NoReturn

import numpy as np

from covey._caller import Caller
from covey._errors import CoveyError, RestartError, WorkerLostError, status_of
from covey._group import Group
from covey._native import c
from covey._structs import address
from covey.horovod._errors import LostError

LAST_TAG = 32767  # COVEY_MAX_TAG; the library takes its tags from 1 up
_WATCH_SECONDS = 0.05
_SPIN_SECONDS = 0.0005
_EAGER_SECONDS = 0.02
_NAP_SECONDS = (0.0005, 0.005)
# A wait of Gloo's that times out closes all connections, so deadlines are kept elsewhere.
_GLOO_WAIT = timedelta(days=20)
# MPI may yet write to the buffers of a batch that a failure elsewhere has left open.
_abandoned: list[object] = []

Buffers = list[tuple[int, Any]]  # a peer's rank in the group, and a packed array or tensor


class _Message(NamedTuple):
    peer: int
    data: int
    bytes: int


class Link:
    """One generation of the group. Once it has failed, it stays so."""

    def __init__(self, group: Group) -> None:
        self.group, self.generation = group, group._generation
        self.failure: tuple[type[CoveyError], str] | None = None

    def check_generation(self) -> None:
        if self.failure or self.group._generation != self.generation:
            self.fail(WorkerLostError, "a worker is lost")

    def check(self) -> None:
        """Raises if the generation is over, or if the launcher has said that a worker is lost."""
        self.check_generation()
        if self.group._transport and self.group._transport.has_lost_worker(0):
            self.fail(WorkerLostError, "a worker is lost")
        if c.py_should_give_up():
            self.fail(RestartError, "a worker is lost, and the run restarts")

    def fail(self, kind: type[CoveyError], cause: str) -> NoReturn:
        """Fails the group too, so that it recovers or restarts."""
        self.failure = self.failure or self.group._caller.do(self._note, kind, cause)
        raise self.failure[0](self.failure[1])

    def _note(self, kind: type[CoveyError], cause: str) -> tuple[type[CoveyError], str]:
        if self.group._generation in (self.generation, -1):
            try:
                c.py_group_fail(self.group._handle, status_of(kind))
            except RestartError:
                return RestartError, cause
            except WorkerLostError:
                pass
        return LostError, cause

    def do(self, work: Callable[..., Any], *arguments: Any) -> Any:
        """Has the group's thread use the transport, unless that belongs to a later generation."""
        try:
            return self.group._caller.do(self._if_present, work, arguments)
        except RestartError as error:
            self.fail(RestartError, str(error))
        except (WorkerLostError, RuntimeError) as error:
            self.fail(WorkerLostError, str(error))

    def _if_present(self, work: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        if self.group._generation != self.generation:
            raise WorkerLostError("a worker is lost")
        return work(*arguments)


def _finish(works: list[Any], buffers: object) -> str | None:
    """Returns the cause of a failure. Gloo lets go of the buffers when its works are dropped."""
    try:
        for place in range(len(works)):
            works[place].wait(_GLOO_WAIT)
    except RuntimeError as error:
        return f"a worker is lost: {error}"
    finally:
        works.clear()
    return None


class Wire:
    """One thread's exchanges with some workers, which have a wire of the same tag."""

    def __init__(self, link: Link, tag: int) -> None:
        self._link, self._tag = link, tag
        # Gloo cannot say whether a message has come, so a thread waits for it.
        self._waiter = Caller() if link.group._transport else None
        self._open: tuple[futures.Future[str | None], int] | None = None

    def exchange(
        self, sends: Buffers, receives: Buffers, is_urgent: Callable[[], bool] | None = None
    ) -> None:
        """`is_urgent` is given where the peers may come much later. Until it says so, the wait
        leaves the processor to the program. Receive only into memory that nothing else uses, since
        a failed exchange may go on writing."""
        outgoing, incoming = (
            [_Message(peer, address(data), data.nbytes) for peer, data in buffers if data.nbytes]
            for buffers in (sends, receives)
        )
        if not (outgoing or incoming):
            return
        if self._waiter:
            self._by_gloo(outgoing, incoming, (sends, receives))
        else:
            self._by_mpi(outgoing, incoming, (sends, receives), is_urgent)

    def _by_gloo(self, sends: list[_Message], receives: list[_Message], buffers: object) -> None:
        transport, waiter = self._link.group._transport, self._waiter
        assert transport and waiter
        future = self._link.do(
            lambda: waiter.submit(_finish, transport.start(self._tag, sends, receives), buffers)
        )
        self._open = (future, (receives or sends)[0].peer)
        while True:
            try:
                cause = future.result(_WATCH_SECONDS)
                break
            except TimeoutError:
                self._link.check()
        if cause:
            self._link.fail(WorkerLostError, cause)

    def _by_mpi(
        self,
        sends: list[_Message],
        receives: list[_Message],
        buffers: object,
        is_urgent: Callable[[], bool] | None,
    ) -> None:
        handle, batch, began = self._link.group._handle, ctypes.c_void_p(), time.monotonic()
        table = np.array([*sends, *receives], np.int64)

        def start(seconds: float) -> None:
            c.py_messages_start(handle, self._tag, len(sends), len(table), table, batch)
            c.py_messages_wait(handle, seconds, batch)

        try:
            self._link.do(start, _SPIN_SECONDS * (is_urgent is None or is_urgent()))
            while batch.value:
                waited = time.monotonic() - began
                is_eager = is_urgent is None or (is_urgent() and waited < _EAGER_SECONDS)
                if not is_eager:
                    time.sleep(min(max(waited / 50, _NAP_SECONDS[0]), _NAP_SECONDS[1]))
                self._link.check()
                self._link.do(c.py_messages_wait, handle, _SPIN_SECONDS * is_eager, batch)
        finally:
            if batch.value:
                _abandoned.append(buffers)

    def cut(self) -> None:
        """For a process that is ending, which Gloo's return to a waiting thread would abort. A wait
        that times out ends all of them."""
        transport = self._link.group._transport
        if not (transport and self._waiter and self._open) or self._open[0].done():
            return
        never = np.empty(1, np.uint8)
        try:
            works = transport.start(self._tag, [], [_Message(self._open[1], address(never), 1)])
            works[0].wait(timedelta(milliseconds=1))
        except (RuntimeError, WorkerLostError):
            self._waiter.wait_until_idle()
