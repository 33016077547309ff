"""One generation's process groups: Covey's own, and torch.distributed's default one."""

import atexit
import contextlib
import gc
import os
import sys
import threading
import time
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from covey._errors import WorkerLostError
from covey._roster import Generation, Roster

_BACKEND = "covey_gloo"
_CALL_SECONDS = 5
_CONNECT_SECONDS = 20
_STUCK_SECONDS = 3
_UNUSED_TAG = 2**31 - 1
_gloo: Any = dist.ProcessGroupGloo
_connected: list[Any] = []  # for init_process_group to take
_connecting: list[tuple[threading.Thread, float]] = []


def _create(store: Any, rank: int, workers: int, timeout: timedelta) -> Any:
    return _connected.pop() if _connected else _gloo(store, rank, workers, timeout)


dist.Backend.register_backend(_BACKEND, _create, devices=["cpu"])
# A forked process, such as a DataLoader's, must not collect an earlier generation's process groups,
# whose threads it does not have.
os.register_at_fork(after_in_child=gc.freeze)


def open_store() -> Any:
    """Every worker offers one for the next generation, which meets at that of its worker 0."""
    return dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)


def _connect(store: Any, place: Generation, timeout: timedelta) -> Any:
    if "GLOO_SOCKET_IFNAME" in os.environ:
        return _gloo(store, place.rank, place.workers, timeout)
    options = _gloo._Options()
    options._devices, options._timeout = [_gloo.create_device(hostname=place.address)], timeout
    return _gloo(store, place.rank, place.workers, options)


def _revoke(mesh: Any) -> None:
    """Gloo has no call that ends another thread's wait. But when any wait times out, it closes all
    the group's connections, and that fails every wait on both of their ends."""
    for peer in set(range(mesh.size())) - {mesh.rank()}:
        with contextlib.suppress(RuntimeError):
            never = mesh.recv([torch.empty(1, device="cpu")], peer, _UNUSED_TAG)
            never.wait(timedelta(milliseconds=1))


def _end_if_stuck(mesh: Any) -> None:
    """Revoking misses a wait for a message that was under way, and nothing can free a program that
    is in one. A barrier shows that, since it first waits for all earlier work. Aborting has the
    latest commit saved."""
    probe = mesh.barrier()
    with contextlib.suppress(RuntimeError):
        probe.wait(timedelta(seconds=_STUCK_SECONDS))
    if not probe.is_completed():
        cause = "a call of torch.distributed's is stuck on a lost worker"
        print(f"covey: {cause}, so this worker ends too", file=sys.stderr, flush=True)
        os.abort()


class Meshes:
    """Connecting cannot be interrupted, so a thread does it, and is left behind after a loss."""

    def __init__(self, roster: Roster, place: Generation, timeout: timedelta) -> None:
        self._place, self._timeout = place, timeout
        self._failure: str | None = None
        self._meshes: list[Any] = []
        thread = threading.Thread(target=self._form, args=[roster], daemon=True)
        _connecting[:] = [pair for pair in _connecting if pair[0].is_alive()]
        _connecting.append((thread, time.monotonic()))
        thread.start()
        seconds = _CONNECT_SECONDS + place.workers / 10
        roster.wait(lambda: bool(self._meshes or self._failure or place.is_halted), seconds)
        if not self._meshes:
            raise WorkerLostError(self._failure or "the workers could not all connect")
        self.own, default = self._meshes
        self._make_default(default)
        roster.end_at_halt(place, self._abort)

    def _form(self, roster: Roster) -> None:
        place = self._place
        try:
            store: Any = dist.HashStore()
            if place.number:
                soon = timedelta(seconds=_CALL_SECONDS)
                store = dist.TCPStore(place.store_address, place.store_port, timeout=soon)
                store.set_timeout(self._timeout)
            self._store = dist.PrefixStore(place.prefix, store)
            self._meshes = [
                _connect(dist.PrefixStore(name, self._store), place, self._timeout)
                for name in ["own", "default"]
            ]
        except RuntimeError as error:
            self._failure = str(error).partition("\n")[0]
        roster.wake()

    def _make_default(self, mesh: Any) -> None:
        has_nccl = torch.cuda.is_available() and dist.is_nccl_available()
        # By default, NCCL's watchdog ends the process when a peer is lost.
        os.environ.setdefault("TORCH_NCCL_ASYNC_ERROR_HANDLING", "2")
        _shut_down()
        _connected.append(mesh)
        # PyTorch would wrap the hook once more each time, to print the rank.
        hook = sys.excepthook
        dist.init_process_group(
            f"cpu:{_BACKEND},cuda:nccl" if has_nccl else _BACKEND,
            store=self._store,
            rank=self._place.rank,
            world_size=self._place.workers,
            timeout=self._timeout,
        )
        sys.excepthook = hook
        world: Any = dist.group.WORLD
        self._nccl = world._get_backend(torch.device("cuda")) if has_nccl else None

    def _abort(self) -> None:
        """Covey's own goes first, so that no step with a cut-off sum can be committed."""
        for mesh in self._meshes:
            _revoke(mesh)
        if self._nccl:
            self._nccl.abort()
        _end_if_stuck(self._meshes[1])


def _shut_down() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()


@atexit.register
def _end() -> None:
    """A thread that returns from PyTorch while Python is ending aborts the process. Those that wait
    for longer than this wait for a dead worker, and for ever."""
    for thread, began in _connecting:
        thread.join(max(began + 3 * _CALL_SECONDS - time.monotonic(), 0))
    if _connecting:
        _shut_down()
