"""A task's end of the relay, and a group's backend over it."""

import contextlib
import ctypes
import os
import socket
import threading
from collections import defaultdict, deque
from typing import Any

from covey import _structs
from covey._backend import Transport
from covey._errors import RestartError
from covey.spark._relay import Address, Channel

_CONNECT_SECONDS = 60
_AGREEMENT = -1  # a tag


class Client:
    """A thread takes in all that comes, so that the relay never waits to pass something on.

    If the driver ends the link first, it ends the process, which may be deep in XGBoost.
    """

    def __init__(self, address: Address) -> None:
        self.channel = Channel(socket.create_connection(address[:2], _CONNECT_SECONDS))
        self.channel.authenticate(address.key, is_driver=False)
        self._boxes: dict[Any, deque[Any]] = defaultdict(deque)
        self._changed, self._is_open = threading.Condition(), True
        threading.Thread(target=self._listen, name="covey relay", daemon=True).start()

    def _listen(self) -> None:
        with contextlib.suppress(OSError, EOFError):
            while True:
                source, message = self.channel.receive()
                with self._changed:
                    self._boxes[source].append(message)
                    self._changed.notify_all()
        if self._is_open:
            os._exit(1)

    def close(self) -> None:
        self._is_open = False
        self.channel.shut_down()

    def take(self, source: tuple[int, int] | None, seconds: float) -> Any:
        """From a worker with a tag, or from the driver."""
        with self._changed:
            self._changed.wait_for(lambda: self._boxes[source], seconds)
            if self._boxes[source]:
                return self._boxes[source].popleft()
        raise RestartError("a worker is lost, or does not answer")


class Relayed(Transport):
    """`client` is the present link's, since a group lasts while its tasks keep their processes."""

    def __init__(self, client: Client, rank: int, workers: int) -> None:
        super().__init__(rank, workers)
        self.client = client

    def start(self, tag: int, sends: list[Any], receives: list[Any]) -> Any:
        for message in sends:
            data = ctypes.string_at(message.data, message.bytes)
            self.client.channel.send("pass", message.peer, tag, data)
        return tag, [_structs.Message.from_buffer_copy(message) for message in receives]

    def wait(self, batch: Any, seconds: float) -> None:
        tag, receives = batch
        for message in receives:
            data = self.client.take((message.peer, tag), seconds)
            if len(data) > message.bytes:
                raise RestartError(f"worker {message.peer} is in another call")
            ctypes.memmove(message.data, data, len(data))

    def agree(self, flags: int, seconds: float) -> int:
        if self.rank > 0:
            self.client.channel.send("pass", 0, _AGREEMENT, flags)
            return int(self.client.take((0, _AGREEMENT), seconds))
        for peer in range(1, self.workers):
            flags |= self.client.take((peer, _AGREEMENT), seconds)
        for peer in range(1, self.workers):
            self.client.channel.send("pass", peer, _AGREEMENT, flags)
        return flags
