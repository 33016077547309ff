"""A record of worker 0's collective calls, which Chrome's and Perfetto's trace viewers open."""

import atexit
import json
import os
import threading
import time
from collections.abc import Sequence
from typing import Any

from covey.horovod._process_sets import world
from covey.horovod._work import Call


class _Timeline:
    """Each name has a row. Viewers also open a file that a killed worker has left unfinished."""

    def __init__(self, path: str, mark_cycles: bool) -> None:
        self.path, self.mark_cycles = path, mark_cycles
        self._file = open(path, "w")  # noqa: SIM115
        self._began, self._separator = time.monotonic(), "[\n"
        self._rows: dict[str, int] = {}
        start = {"start_time_since_epoch_in_micros": time.time_ns() // 1000}
        self._write(name="process_name", ph="M", pid=0, args=start)

    def _write(self, **event: Any) -> None:
        self._file.write(self._separator + json.dumps(event))
        self._separator = ",\n"

    def _micros(self, moment: float) -> int:
        return max(round((moment - self._began) * 1e6), 0)

    def _span(self, name: str, row: int, began: float, ended: float, **details: Any) -> None:
        start = self._micros(began)
        length = self._micros(ended) - start
        self._write(name=name, ph="X", pid=row, tid=0, ts=start, dur=length, args=details)

    def note_round(self, began: float, calls: Sequence[Call]) -> None:
        ended = time.monotonic()
        if self.mark_cycles:
            self._write(name="CYCLE_START", ph="i", s="g", pid=0, tid=0, ts=self._micros(began))
        for call in calls:
            name, kind = call.notice.key or f"{call.notice.kind}.noname", call.notice.kind.upper()
            if name not in self._rows:
                self._rows[name] = len(self._rows) + 1
                self._write(name="process_name", ph="M", pid=self._rows[name], args={"name": name})
            self._span(f"NEGOTIATE_{kind}", self._rows[name], min(call.began, began), began)
            self._span(kind, self._rows[name], began, ended, tensors=repr(list(call.notice.forms)))
        self._file.flush()

    def close(self) -> None:
        with self._file:
            self._file.write("\n]\n")


_timeline: _Timeline | None = None
_lock = threading.RLock()


def start_timeline(file_path: str | os.PathLike[str], mark_cycles: bool = False) -> None:
    """Has worker 0 write how long each call waits for the others, and how long it then takes.
    `mark_cycles` adds a mark for each round in which the workers tell each other of their calls."""
    global _timeline
    with _lock:
        if _timeline and _timeline.path == os.fspath(file_path):
            _timeline.mark_cycles = mark_cycles
            return
        stop_timeline()
        if world.rank == 0:
            _timeline = _Timeline(os.fspath(file_path), mark_cycles)


@atexit.register
def stop_timeline() -> None:
    global _timeline
    with _lock:
        if _timeline:
            _timeline.close()
        _timeline = None


def note_round(began: float, calls: Sequence[Call]) -> None:
    with _lock:
        if _timeline:
            _timeline.note_round(began, calls)
