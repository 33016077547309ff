"""A worker's line to the launcher under `covey run --engine torch`. The launcher decides who is in
each generation of the group; cli/launch/roster.h has the steps, and src/control/control.h the
words."""

import atexit
import contextlib
import os
import socket
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from covey._errors import RestartError

_READY, _STANDING, _HALT, _OUTCOME, _ROSTER, _GIVE_UP = "y", "o", "h", "O", "T", "Rg"


@dataclass
class Generation:
    """The defaults are a newcomer's, which is alone until it joins."""

    number: int = 0
    rank: int = 0
    workers: int = 1
    address: str = "127.0.0.1"  # at which the others reach this worker
    store_address: str = ""
    store_port: int = 0
    prefix: str = ""

    agreements: int = 0  # that this worker has ended
    flags: int = 0  # of the last of those
    is_halted: bool = False
    outcome: tuple[int, int] | None = None  # the same two, of the worker that got furthest
    when_halted: list[Callable[[], None]] = field(default_factory=list)


def is_newcomer() -> bool:
    return "COVEY_NEWCOMER" in os.environ and os.environ.get("COVEY_BACKEND") == "torch"


class Roster:
    def __init__(self) -> None:
        self._present = Generation()
        self._has_given_up = False
        self._changed, self._halting = threading.Condition(), threading.Lock()
        self._keeper = socket.socket(socket.AF_UNIX)
        self._keeper.connect("\0" + os.environ["COVEY_KEEPER"])
        threading.Thread(target=self._listen, name="covey roster", daemon=True).start()
        atexit.register(self._part, os.getpid())

    def next_generation(self, store_port: int) -> Generation:
        """Waits for a place. That has no deadline, since the launcher ends a wait in vain."""
        before = self._present
        self._send(_READY, store_port)
        self.wait(lambda: self._present is not before)
        return self._present

    def halt(self, generation: Generation) -> None:
        """From here on it ends no agreement, so the standing that the launcher gets is final. Once
        this returns, on any thread, no message of it is written to memory any more."""
        with self._halting:
            with self._changed:
                if generation.is_halted:
                    return
                generation.is_halted = True
                self._report(generation)
                endings, generation.when_halted = generation.when_halted, []
                self._changed.notify_all()
            for end in endings:
                end()

    def end_at_halt(self, generation: Generation, end: Callable[[], None]) -> None:
        with self._changed:
            if not generation.is_halted:
                generation.when_halted.append(end)
                return
        end()

    def conclude_agreement(self, generation: Generation, flags: int | None) -> int | None:
        """Takes this worker's result, or None for a failure, and returns that of all survivors."""
        with self._changed:
            if flags is not None and not generation.is_halted:
                generation.agreements, generation.flags = generation.agreements + 1, flags
                return flags
        self.halt(generation)
        self.wait(lambda: generation.outcome is not None)
        assert generation.outcome
        agreements, flags = generation.outcome
        return flags if agreements > generation.agreements else None

    def wait(self, condition: Callable[[], bool], seconds: float | None = None) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: condition() or self._has_given_up, seconds)
            if self._has_given_up:
                raise RestartError("a worker is lost, and the run restarts")
            return condition()

    def wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _send(self, kind: str, *words: int) -> None:
        with self._changed, contextlib.suppress(OSError):
            self._keeper.sendall(f"{kind}{' '.join(map(str, words))}\0".encode())

    def _report(self, one: Generation) -> None:
        self._send(_STANDING, one.number, one.agreements, one.flags, int(one.is_halted))

    def _part(self, process: int) -> None:
        """Another worker may yet have to learn that the last agreement has succeeded."""
        if os.getpid() == process:
            self._report(self._present)

    def _listen(self) -> None:
        rest = b""
        with contextlib.suppress(OSError):
            while block := self._keeper.recv(4096):
                *messages, rest = (rest + block).split(b"\0")
                for message in messages:
                    self._take(message.decode())
        self._take(_GIVE_UP)

    def _take(self, message: str) -> None:
        kind, words, present = message[0], message[1:].split(), self._present
        if message == _GIVE_UP:
            self._has_given_up = True
            self.halt(present)
        elif kind == _ROSTER:
            number, rank, workers = map(int, words[:3])
            address, store_address, port, prefix = words[3:]
            self._present = Generation(
                number, rank, workers, address, store_address, int(port), prefix
            )
        elif kind == _HALT and int(words[0]) == present.number:
            self.halt(present)
        elif kind == _OUTCOME and int(words[0]) == present.number:
            present.outcome = (int(words[1]), int(words[2]))
        self.wake()
