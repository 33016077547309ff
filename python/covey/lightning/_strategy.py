"""The strategy: what Lightning sees of the group."""

import os
from typing import Any

import torch

from covey._frameworks import objects
from covey._frameworks.order import undivide
from covey._frameworks.settings import Settings, has_trained
from covey._group import init
from covey._native import c
from covey.lightning import _writers
from covey.lightning._fit import Fit
from covey.lightning._package import pl


class Strategy(pl.strategies.Strategy):  # type: ignore[misc]
    """Makes `Trainer.fit` elastic, with the same bits on any number of workers.

    The script sees one device. A step has the batches that it would have without Covey, which are
    `accumulate_grad_batches` for each of `devices` and `num_nodes`, and the workers share its
    slices. Each batch is a slice, unless `slices` asks for more of them a step. `threads` are
    PyTorch's in each worker, 1 by default.

    The state is committed every `commit_every` steps. Its checkpoints go to `folder`, which is the
    launcher's by default.
    """

    def __init__(
        self,
        *,
        slices: int | None = None,
        threads: int | None = None,
        commit_every: int = 1,
        folder: str | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__()
        self._settings = Settings(slices, threads, commit_every, folder)
        self._is_alone = False  # in code that the other workers do not run
        self._is_muted = False
        # The Trainer fills these in.
        self.parallel_devices: list[torch.device] = []
        self.num_nodes = 1
        self._devices = 1

    def set_world_ranks(self) -> None:
        """The Trainer calls it once it has chosen the devices."""
        self._devices, self.num_nodes = len(self.parallel_devices) * self.num_nodes, 1
        _writers.set_rank(self.global_rank)

    @property
    def root_device(self) -> torch.device:
        devices, place = self.parallel_devices, self.local_rank
        if place >= len(devices) and devices[0].type == "cuda":
            return torch.device("cuda", place % torch.cuda.device_count())
        return devices[place % len(devices)]

    @property
    def global_rank(self) -> int:
        return init().rank

    @property
    def local_rank(self) -> int:
        return init().local_rank

    @property
    def node_rank(self) -> int:
        group = init()
        hosts = [c.py_group_host(group._handle, rank) for rank in range(group.workers)]
        return list(dict.fromkeys(hosts)).index(hosts[group.rank])

    @property
    def world_size(self) -> int:
        """Always 1, so that nothing in the script depends on the worker count."""
        return 1

    @property
    def is_global_zero(self) -> bool:
        return self.global_rank == 0

    def model_to_device(self) -> None:
        self.model.to(self.root_device)

    def setup_environment(self) -> None:
        super().setup_environment()
        # A later start must not open the logs before the state says which are the run's.
        trainer = self.lightning_module.trainer
        is_before_sync = trainer.state.fn == "fit" or not has_trained()
        self._is_muted = is_before_sync and self._settings.has_begun()
        for callback in trainer.callbacks if self._is_muted else []:
            # That of LightningCLI, which refuses to find its file from the first start.
            if hasattr(callback, "already_saved"):
                callback.overwrite = True
        self._is_alone = False
        _writers.set_rank(self.global_rank or int(self._is_muted))

    def setup(self, trainer: Any) -> None:
        is_fit = trainer.state.fn == "fit"
        if is_fit:
            # Before configure_optimizers, which may ask for the number of steps.
            self._accumulation = trainer.accumulate_grad_batches
            if self.lightning_module.automatic_optimization:
                trainer.accumulate_grad_batches *= self._devices
            trainer.fit_loop.run = lambda: Fit(trainer).run()
        super().setup(trainer)
        for part in self.lightning_module.modules():
            # Every worker's torchmetrics have seen all batches, and must not be added up again.
            if hasattr(part, "distributed_available_fn"):
                part.distributed_available_fn = bool
            # A collection merges the metrics that agree on the first slice that it gets.
            if getattr(part, "_groups_checked", True) is False:
                part._enable_compute_groups = False

    def teardown(self) -> None:
        trainer = self.lightning_module and self.lightning_module._trainer
        if trainer and vars(trainer.fit_loop).pop("run", None):
            trainer.accumulate_grad_batches = self._accumulation
        super().teardown()

    def on_exception(self, exception: BaseException) -> None:
        self._is_alone = True

    def process_dataloader(self, dataloader: Any) -> Any:
        undivide(dataloader)
        return dataloader

    def batch_to_device(self, *arguments: Any, **keywords: Any) -> Any:
        """Every batch passes here, so a long validation does not look like a hang."""
        c.py_report_progress()
        return super().batch_to_device(*arguments, **keywords)

    def reduce(self, tensor: Any, *_: Any, **__: Any) -> Any:
        """Logged values are those of all workers already."""
        return tensor

    def all_gather(self, tensor: Any, *_: Any, **__: Any) -> Any:
        return tensor

    def barrier(self, name: str | None = None) -> None:
        # A new worker makes its loaders at other times than the rest.
        if not self._is_alone and not (name or "").endswith("_dataloader()"):
            init().barrier()

    def broadcast(self, obj: Any, src: int = 0) -> Any:
        return obj if self._is_alone else objects.of_one(init(), "broadcast", obj, src)

    def reduce_boolean_decision(self, decision: bool, all: bool = True) -> bool:
        if self._is_alone:
            return decision
        return (min if all else max)(objects.of_all(init(), "decision", bool(decision)))
