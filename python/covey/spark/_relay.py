"""The driver's connections to one link's tasks, through which they also reach each other.

Spark's own barrier calls take a second each and carry only text. This carries the state, and the
few exchanges that fix a matrix's id and cuts; the rounds go through XGBoost's own sockets.
"""

import contextlib
import pickle
import secrets
import socket
import threading
from collections.abc import Callable
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge
from typing import Any, NamedTuple


class Address(NamedTuple):
    host: str
    port: int
    key: bytes


class Channel:
    """A connection between the driver and a task. Any thread may send, and one receives."""

    def __init__(self, connected: socket.socket) -> None:
        connected.settimeout(None)
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket, self._sending = connected, threading.Lock()
        self._connection: Connection[Any, Any] = Connection(connected.dup().detach())

    def authenticate(self, key: bytes, is_driver: bool) -> None:
        """Nothing is unpickled before both ends have shown that they know the key."""
        for step in [deliver_challenge, answer_challenge][:: 1 if is_driver else -1]:
            step(self._connection, key)

    def send(self, *message: Any) -> None:
        with self._sending:
            self._connection.send(message)

    def receive(self) -> Any:
        return self._connection.recv()

    def shut_down(self) -> None:
        """The other end's calls fail, and so do those that wait at this one."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()


class Relay:
    """Once all tasks have sent their first message, `plan` turns those into a rank and a reply for
    each. `steer` turns what a task reports after a round into a message for all."""

    def __init__(
        self,
        bind: str,
        host: str,
        tasks: int,
        plan: Callable[[list[Any]], list[tuple[int, Any]]],
        steer: Callable[[Any], Any],
    ) -> None:
        family, *_, place = socket.getaddrinfo(bind.strip("[]"), 0, type=socket.SOCK_STREAM)[0]
        self._server = socket.create_server(place, family=family, backlog=max(tasks, 128))
        self.address = Address(
            host.strip("[]"), self._server.getsockname()[1], secrets.token_bytes()
        )
        self.results: dict[int, Any] = {}  # by rank
        self.failures: list[BaseException] = []
        self._plan, self._steer = plan, steer
        self._channels: list[Channel] = []
        self._hellos: dict[Channel, Any] = {}
        self._replies: dict[Channel, tuple[int, Any]] = {}
        self._by_rank: dict[int, Channel] = {}
        self._gathered = threading.Barrier(tasks, self._make_plan)
        self._threads: list[threading.Thread] = []
        self._start(self._accept)

    def _start(self, work: Callable[..., None], *arguments: Any) -> None:
        thread = threading.Thread(target=work, args=arguments, name="covey relay", daemon=True)
        thread.start()
        self._threads.append(thread)

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                self._channels.append(Channel(self._server.accept()[0]))
                self._start(self._serve, self._channels[-1])

    def _make_plan(self) -> None:
        self._replies = dict(zip(self._hellos, self._plan([*self._hellos.values()]), strict=True))
        self._by_rank = {rank: channel for channel, (rank, _) in self._replies.items()}

    def _serve(self, channel: Channel) -> None:
        try:
            channel.authenticate(self.address.key, is_driver=True)
        except (OSError, EOFError, AuthenticationError):
            channel.shut_down()
            return
        try:
            self._converse(channel)
        except (OSError, EOFError, threading.BrokenBarrierError):
            self._fail(None)
        except Exception as error:
            self._fail(error)

    def _fail(self, cause: BaseException | None) -> None:
        """Ends the link. A connection that broke has no cause of its own."""
        if cause is not None:
            self.failures.append(cause)
        self._gathered.abort()
        for channel in list(self._hellos):
            channel.shut_down()

    def _end_round(self, report: Any) -> None:
        try:
            order = self._steer(report)
        except BaseException as error:
            self._fail(error)
            return
        for channel in self._by_rank.values():
            channel.send(None, order)

    def _converse(self, channel: Channel) -> None:
        (self._hellos[channel],) = channel.receive()
        self._gathered.wait()
        rank, reply = self._replies[channel]
        channel.send(None, (rank, reply))
        while True:
            match channel.receive():
                case "pass", peer, tag, data:
                    self._by_rank[peer].send((rank, tag), data)
                case "round", report:
                    self._end_round(report)
                case "failed", error:
                    return self._fail(pickle.loads(error))
                case "done", result:
                    self.results[rank] = result
                    return channel.send(None, "received")

    def close(self) -> None:
        self._gathered.abort()
        with contextlib.suppress(OSError):
            self._server.shutdown(socket.SHUT_RDWR)
        self._threads[0].join()
        self._server.close()
        for channel in self._channels:
            channel.shut_down()
        for thread in self._threads:
            thread.join()
