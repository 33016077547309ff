"""One of torchft's replica groups in bench/elastic/goodput.py, which is a single process.

Usage: goodput_torchft FOLDER SAMPLES REPLICA LIGHTHOUSE
"""

import socket
import sys
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torchft  # type: ignore[import-not-found]
from torchdata.stateful_dataloader import StatefulDataLoader  # type: ignore[import-not-found]
from torchft.checkpointing.pg_transport import PGTransport  # type: ignore[import-not-found]

from bench.support.counting_model import BATCH, SLICE_SAMPLES, WORKERS, CountingModel

LOOPBACK = "127.0.0.1"
# Most kills cost this much: a survivor waits for another, which has already given the step up.
# It is two steps' sleep, so that a replica which is merely slow does not fail the step.
GLOO_TIMEOUT = timedelta(milliseconds=300)
TIMEOUT = timedelta(seconds=2)
HEARTBEAT = timedelta(milliseconds=50)


def loopback_store() -> dist.TCPStore:
    """A store that opens its own socket listens on every interface."""
    listener = socket.create_server((LOOPBACK, 0))
    port = listener.getsockname()[1]
    return dist.TCPStore(LOOPBACK, port, is_master=True, master_listen_fd=listener.detach())


def bind_managers_to_loopback() -> None:
    """A Manager has no option for the address that its server listens on."""
    server = torchft.manager.ManagerServer
    torchft.manager.ManagerServer = lambda **given: server(**given | {"bind": f"{LOOPBACK}:0"})


def make_manager(parts: dict[str, Any], store: dist.TCPStore, replica: int, lighthouse: str) -> Any:
    """`parts` are what a replica that joins gets from a peer."""

    def load(state: dict[str, Any]) -> None:
        for name, part in parts.items():
            part.load_state_dict(state[name])

    bind_managers_to_loopback()
    group = torchft.ProcessGroupGloo(timeout=GLOO_TIMEOUT)
    return torchft.Manager(
        pg=group,
        load_state_dict=load,
        state_dict=lambda: {name: part.state_dict() for name, part in parts.items()},
        checkpoint_transport=PGTransport(group, TIMEOUT, torch.device("cpu")),
        min_replica_size=WORKERS // 2,
        init_sync=False,
        timeout=TIMEOUT,
        heartbeat_interval=HEARTBEAT,
        replica_id=f"replica{replica}",
        rank=0,
        world_size=1,
        hostname=LOOPBACK,
        store_addr=LOOPBACK,
        store_port=store.port,
        lighthouse_addr=lighthouse,
    )


def main(folder: Path, samples: int, replica: int, lighthouse: str) -> None:
    model = CountingModel(samples)
    optimizer = model.optimizer()
    dataset = range(samples)
    sampler = torchft.DistributedSampler(
        dataset, replica, WORKERS, group_rank=0, num_replicas=1, shuffle=False
    )
    loader = StatefulDataLoader(dataset, batch_size=BATCH // WORKERS, sampler=sampler)
    position = folder / f"loader-{replica}.pt"
    if position.exists():
        loader.load_state_dict(torch.load(position))
    batches = iter(loader)
    store = loopback_store()
    manager = make_manager({"model": model, "optimizer": optimizer}, store, replica, lighthouse)
    for batch in batches:
        manager.start_quorum()
        optimizer.zero_grad()
        slices = batch.split(SLICE_SAMPLES)
        for ids in slices:
            (model(ids) / len(slices)).backward()
        # torchft's DistributedDataParallel would do the same, with a copy into its buckets.
        for work in [manager.allreduce(parameter.grad) for parameter in model.parameters()]:
            work.wait()
        if manager.should_commit():
            model.round_counts(manager.num_participants() * len(batch))
            optimizer.step()
            model.write_tally(folder, replica, manager.current_step())
        torch.save(loader.state_dict(), position.with_suffix(".partial"))
        position.with_suffix(".partial").replace(position)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), sys.argv[4])
