"""A process set's calls, and the thread that takes them through rounds with the other members.

In a round, the members tell each other of their new calls, and then carry out those that all have
made. A member starts a round whenever it has an open call, so nothing is sent while none has one.
Each set has its own thread and tag, so no set waits for another.
"""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence

from covey._caller import Caller
from covey._errors import CoveyError, RestartError, WorkerLostError
from covey._native import c
from covey.horovod import _timeline
from covey.horovod._devices import DeviceTeam
from covey.horovod._errors import CallError
from covey.horovod._matching import JOIN, Notice, Table, objection
from covey.horovod._team import Team
from covey.horovod._wire import LAST_TAG, Link, Wire
from covey.horovod._work import Call, Job, Work, stand_in

CLOSE = "close"  # the kind of a set's last call
# When all members' main threads wait for different calls, only another thread can free them.
STUCK_SECONDS = 5.0
_GATHER_SECONDS = 0.005  # for further calls, which can then travel together
_PAUSE_SECONDS = 0.002  # after a round that brought nothing


class Channel:
    def __init__(self, link: Link, number: int, members: Sequence[int]) -> None:
        self._link, self._members = link, list(members)
        self._wire = Wire(link, LAST_TAG - number)
        self._team = Team(self._wire, members, self._members.index(link.group.rank))
        self._work = Work(self._team, DeviceTeam(link.group), link.check_generation)
        self._caller, self._changed = Caller(), threading.Condition()
        self._new: list[Call] = []
        self._is_serving = False
        self._waits: dict[int, float] = {}  # when each thread began its wait
        self.progressed = 0.0  # when a call last ended
        # Only the channel's thread uses the rest.
        self._table, self._heard = Table(len(members)), 0.0
        self._open: dict[str, deque[Call]] = {}
        self._taken: list[Call] = []
        self._joins = [0] * len(members)  # the round in which each member joined
        self._round = 0

    def add(self, calls: list[Call]) -> None:
        with self._changed:
            self._new += calls
            if not self._is_serving:
                self._is_serving = True
                self._caller.submit(self._serve)

    @contextlib.contextmanager
    def awaited(self) -> Iterator[None]:
        with self._changed:
            self._waits[threading.get_ident()] = time.monotonic()
            self._changed.notify()
        try:
            yield
        finally:
            del self._waits[threading.get_ident()]

    def wait_until_idle(self) -> bool:
        """It gives up after a few seconds."""
        return self._caller.wait_until_idle()

    def cut(self) -> None:
        self._wire.cut()

    def _serve(self) -> None:
        try:
            had_news = True
            while (new := self._next_calls(had_news)) is not None:
                had_news = self._take_round(new)
            return
        except Exception as error:
            # The others are in the middle of a round, so the group cannot go on as it is.
            # torch.distributed reports a lost worker as a RuntimeError.
            is_loss = isinstance(error, RuntimeError) and self._has_lost_worker()
            with contextlib.suppress(CoveyError):
                self._link.fail(WorkerLostError if is_loss else RestartError, repr(error))
        assert self._link.failure
        kind, cause = self._link.failure
        with self._changed:
            calls = [*self._taken, *self._new, *(one for by in self._open.values() for one in by)]
            self._taken, self._new, self._open, self._is_serving = [], [], {}, False
        for call in calls:
            call.end(kind(cause))

    def _has_lost_worker(self) -> bool:
        transport = self._link.group._transport
        return bool(self._link.failure or (transport and transport.has_lost_worker(2)))

    def _next_calls(self, had_news: bool) -> list[Call] | None:
        """Those to tell of in the next round, or None if this member needs no round."""
        with self._changed:
            if self._new:
                due = self._new[0].began + _GATHER_SECONDS
                self._changed.wait_for(lambda: self._waits, due - time.monotonic())
            elif not self._open:
                self._is_serving = False
                return None
            elif not had_news:
                self._changed.wait(_PAUSE_SECONDS)
            new, self._new = self._new, []
        for call in new:
            self._open.setdefault(call.notice.key, deque()).append(call)
        return new

    def _is_stuck(self) -> bool:
        now = time.monotonic()
        since = self._waits.get(threading.main_thread().ident or 0, now)
        return now - max(since, self._heard) > STUCK_SECONDS

    def _take_round(self, new: list[Call]) -> bool:
        """Returns whether any member had a new call."""
        self._link.check()
        note = ([call.notice for call in new], self._is_stuck())
        notes = self._team.share(note, lambda: bool(self._waits))
        self._round += 1
        if not any(notices for notices, _ in notes):
            if all(is_stuck for _, is_stuck in notes):
                self._refuse_rest("every worker is waiting for a call that another has not made")
            return False
        for member, (notices, _) in enumerate(notes):
            for notice in notices:
                self._table.add(member, notice)
                if notice.key == JOIN:
                    self._joins[member] = self._round
        self._carry_out()
        self._heard = time.monotonic()
        return True

    def _take(self, notice: Notice) -> Call:
        queue = self._open[notice.key]
        self._taken.append(queue.popleft())
        if not queue:
            del self._open[notice.key]
        return self._taken[-1]

    def _carry_out(self) -> None:
        join = self._open.get(JOIN)
        device = join[0].notice.own if join else -1
        began, jobs = time.monotonic(), []
        for match in self._table.take_matches():
            mine, error = match[self._team.place], objection(match, self._members)
            if mine and error:
                self._take(mine).error = error
            elif not error:
                jobs.append(Job(self._take(mine) if mine else stand_in(match, device), match))
        self._work.do(jobs)
        _timeline.note_round(began, [job.call for job in jobs])
        for call, _ in jobs:
            if call.notice.key == JOIN:
                call.owns = list(self._joins)
            elif call.notice.kind == CLOSE:
                self._refuse_rest("the process set was removed")
        if jobs:
            c.py_report_progress()
        self._end_taken()

    def _refuse_rest(self, cause: str) -> None:
        rest = self._table.take_rest()
        latest = {self._members[member]: notice.describe() for member, notice in rest}
        calls = "; ".join(
            f"worker {rank} is in {call}" for rank, call in sorted(latest.items())[:8]
        )
        for member, notice in rest:
            if member == self._team.place:
                self._take(notice).error = CallError(
                    f"the workers differ in their collective calls, and {cause}: {calls}"
                )
        self._end_taken()

    def _end_taken(self) -> None:
        """Only after all of a round's exchanges, since a program that goes on may occupy the
        group's thread."""
        taken, self._taken = self._taken, []
        if taken:
            self.progressed = time.monotonic()
        # Whoever has waited for a call finds that its earlier ones of this round have ended too.
        for call in sorted(taken, key=lambda call: call.began):
            call.end(call.error)
