"""One step of the optimiser, with Lightning's hooks around it.

The hooks of a batch run on every worker, so that the callbacks stay equal. Only `training_step` and
the backward pass are for a worker's own slices.
"""

import collections
from collections.abc import Callable
from typing import Any

import torch

from covey._errors import UnsupportedError
from covey._frameworks.feed import Feed, Work
from covey._slices import Step
from covey.lightning._effects import Effects, Recorder, mean
from covey.lightning._lists import Lists
from covey.lightning._package import call, moved, pl
from covey.torch import Averager

_BATCH_HOOKS = ["on_train_batch_start", "on_train_batch_end"]


def _reads_batches(trainer: Any) -> bool:
    """Whether a hook of the script's own gets batches, which every worker must then load whole."""
    owners = [trainer.lightning_module, *trainer.callbacks]
    homes = {getattr(one, hook).__module__ for one in owners for hook in _BATCH_HOOKS}
    return any(not home.startswith(f"{pl.__name__}.") or "throughput" in home for home in homes)


def _joined(values: list[Any], shares: list[float]) -> Any:
    """One of `training_step`'s outputs, from those of a batch's slices."""
    first = values[0]
    if isinstance(first, dict):
        return {key: _joined([one[key] for one in values], shares) for key in first}
    if not isinstance(first, torch.Tensor):
        return [item for one in values for item in one] if isinstance(first, list) else first
    if first.dim() == 0:
        return mean(values, shares)
    return torch.cat(values) if len({one.shape[1:] for one in values}) == 1 else values


class Stepper:
    def __init__(self, trainer: Any, feed: Feed, lists: Lists) -> None:
        self._trainer, self._feed, self._module = trainer, feed, trainer.lightning_module
        self._loop = trainer.fit_loop.epoch_loop
        # Otherwise the script decides when gradients are used, so each worker takes the whole step.
        self.is_sliced = self._module.automatic_optimization and not any(
            isinstance(one, torch.optim.LBFGS) for one in trainer.optimizers
        )
        self.wants_wholes = not self.is_sliced or _reads_batches(trainer)
        self._averager = Averager(self._module, feed) if self.is_sliced else None
        self._recorder = Recorder(trainer, lists)
        self.loss: Any = None  # of the latest step

    def take(self, work: Work) -> bool:
        """Returns False if a hook has asked to leave the rest of the epoch out."""
        step = self._feed.begin(work)
        batches = [self._on_device(one) if self.wants_wholes else None for one in work.wholes]
        if not self.is_sliced:
            self._feed.results(work, [])
            return all(self._take_whole(work, i, batch) for i, batch in enumerate(batches))
        if not all(self._start_batch(work, i, batch) for i, batch in enumerate(batches)):
            return False
        effects = self._train_slices(work, step, batches)
        self._count_ready(-work.batches)
        losses = [one.output["loss"] * one.share for one in effects if one.output]
        self.loss = torch.stack(losses).sum() if losses else None
        loss = None
        for i, batch in enumerate(batches):
            self._count_ready(1)
            self._loop.batch_progress.is_last_batch = work.is_last and i == work.batches - 1
            self._trainer._logger_connector.on_batch_start(batch)
            own = [one for one in effects if one.batch == i]
            self._recorder.repeat(own)
            own = [one for one in own if one.output]
            output = _joined([one.output for one in own], [one.share for one in own]) if own else {}
            output = moved(output, self._module.device)
            loss = output.get("loss", loss)
            if i == work.batches - 1:
                self._loop.automatic_optimization._optimizer_step(work.first + i, _once(loss))
            self._end_batch(work.first + i, batch, output)
        return True

    def _on_device(self, batch: Any) -> Any:
        batch = self._trainer.precision_plugin.convert_input(batch)
        batch = self._module._on_before_batch_transfer(batch, dataloader_idx=0)
        return call._call_strategy_hook(self._trainer, "batch_to_device", batch, dataloader_idx=0)

    def _count_ready(self, batches: int) -> None:
        for counter in (self._loop.batch_progress.total, self._loop.batch_progress.current):
            counter.ready += batches
            counter.started += batches

    def _start_batch(self, work: Work, i: int, batch: Any) -> bool:
        trainer, hook, place = self._trainer, "on_train_batch_start", work.first + i
        self._count_ready(1)
        self._loop.batch_progress.is_last_batch = work.is_last and i == work.batches - 1
        trainer._logger_connector.on_batch_start(batch)
        call._call_callback_hooks(trainer, hook, batch, place)
        if call._call_lightning_module_hook(trainer, hook, batch, place) != -1:
            return True
        self._loop.batch_progress.is_last_batch = True
        for interval in ("step", "epoch"):
            self._loop.update_lr_schedulers(interval, update_plateau_schedulers=False)
        for _ in range(i + 1 if self.is_sliced else 1):
            self._loop.batch_progress.increment_processed()
            self._loop.batch_progress.increment_completed()
        return False

    def _take_whole(self, work: Work, i: int, batch: Any) -> bool:
        if not self._start_batch(work, i, batch):
            return False
        place, loop = work.first + i, self._loop
        arguments = loop._build_kwargs(collections.OrderedDict(), batch, place)
        if self._module.automatic_optimization:
            output = loop.automatic_optimization.run(self._trainer.optimizers[0], place, arguments)
        else:
            output = loop.manual_optimization.run(arguments)
        self._end_batch(place, batch, output)
        return True

    def _train_slices(self, work: Work, step: Step, batches: list[Any]) -> list[Effects]:
        assert self._averager
        optimization, optimizer = self._loop.automatic_optimization, self._trainer.optimizers[0]
        optimization._on_before_zero_grad(optimizer)
        optimization._optimizer_zero_grad(work.first, optimizer)
        mine = []
        with self._recorder.recording(), self._trainer.profiler.profile("run_training_batch"):
            for part, samples in self._feed.own_slices(work, step):
                # A hook may have changed its batch in place.
                is_whole = self.wants_wholes and part.share == 1
                samples = batches[part.batch] if is_whole else self._on_device(samples)
                mine.append(effects := Effects(part.batch, part.share))
                with self._recorder.slice(effects, samples):
                    effects.output = self._train_slice(samples, work.first + part.batch)
                if not effects.output:
                    step.weigh(0)
        self._averager.average()
        return self._feed.results(work, mine)

    @torch.enable_grad()
    def _train_slice(self, samples: Any, place: int) -> dict[str, Any]:
        if samples is None:
            return {}
        trainer, optimization = self._trainer, self._loop.automatic_optimization
        arguments = self._loop._build_kwargs(collections.OrderedDict(), samples, place)
        output = call._call_strategy_hook(trainer, "training_step", *arguments.values())
        result = optimization.output_result_cls.from_training_step_output(output)
        if result.closure_loss is None:
            return {}
        call._call_strategy_hook(trainer, "backward", result.closure_loss, trainer.optimizers[0])
        # Lightning's hooks get the loss as it is scaled for accumulation.
        loss = {"loss": result.loss / trainer.accumulate_grad_batches}
        return dict(moved(loss | (result.extra if self.wants_wholes else {}), "cpu"))

    def _end_batch(self, place: int, batch: Any, output: Any) -> None:
        trainer, loop, hook = self._trainer, self._loop, "on_train_batch_end"
        loop.batch_progress.increment_processed()
        for interval in ["step", *["epoch"] * loop._num_ready_batches_reached()]:
            loop.update_lr_schedulers(interval, update_plateau_schedulers=False)
        call._call_callback_hooks(trainer, hook, output, batch, place)
        call._call_lightning_module_hook(trainer, hook, output, batch, place)
        trainer._logger_connector.on_batch_end()
        loop.batch_progress.increment_completed()
        trainer._logger_connector.update_train_step_metrics()
        loop.on_advance_end(trainer.fit_loop._data_fetcher)


def _once(loss: Any) -> Callable[[], Any]:
    """The closure for the optimiser, whose gradients are there already."""
    results = [loss]

    def closure() -> Any:
        if not results:
            raise UnsupportedError(
                "the optimiser has run its closure twice in a step, and the slices are trained "
                "once; set automatic_optimization = False, and step it in training_step"
            )
        return results.pop()

    return closure
