"""`Trainer.fit`'s loop over the epochs, as a training function that can be called again.

A commit comes just before a step. So a run always goes on inside an epoch that has begun.
"""

import contextlib
import inspect
import warnings
from collections.abc import Iterator
from typing import Any

import torch

from covey._draws import seed_generators
from covey._errors import UnsupportedError
from covey._frameworks.feed import Epoch, Feed
from covey._frameworks.layout import Layout
from covey._frameworks.settings import numbered
from covey._group import init
from covey._state import State
from covey.lightning._lists import Lists
from covey.lightning._package import call, pl
from covey.lightning._progress import Progress
from covey.lightning._step import Stepper
from covey.lightning._writers import Writers

_REFUSED = {
    "StochasticWeightAveraging": "it changes Lightning's loop; use the callback WeightAveraging",
    "ModelPruning": "it replaces parameters during the run; prune between two calls of fit",
}


class _Batches:
    """Those of a `CombinedLoader`, which gives their numbers too."""

    def __init__(self, combined: Any) -> None:
        self._combined = combined

    def __iter__(self) -> Iterator[Any]:
        return (batch for batch, _, _ in self._combined)


class Fit:
    def __init__(self, trainer: Any) -> None:
        self._trainer, self._loop = trainer, trainer.fit_loop
        self._module, self._settings = trainer.lightning_module, trainer.strategy._settings
        if "dataloader_iter" in inspect.signature(self._module.training_step).parameters:
            raise UnsupportedError(
                "training_step takes dataloader_iter, and Covey has to deal the batches to the "
                "workers; let it take a batch"
            )
        for name, cause in _REFUSED.items():
            if any(isinstance(one, getattr(pl.callbacks, name)) for one in trainer.callbacks):
                raise UnsupportedError(f"Covey cannot run {name}: {cause}")
        self._feed = Feed(self._settings, torch.initial_seed())
        self._layout = Layout(self._module, trainer.optimizers)
        self._lists = Lists(self._module)
        self._stepper = Stepper(trainer, self._feed, self._lists)
        self._progress = Progress(trainer)
        self._has_started = False  # in this process
        self._epoch_started = -1  # the same
        self._uncommitted = 0  # steps

    def run(self) -> None:
        trainer, loop = self._trainer, self._loop
        self._set_up_data()
        if loop.skip:
            return
        if not self._stepper.is_sliced and init().workers > 1 and trainer.is_global_zero:
            warnings.warn(
                "with manual optimisation or LBFGS, every worker computes the whole step, so more "
                "workers are no faster",
                RuntimeWarning,
                stacklevel=1,
            )
        self._leave_checkpoint()
        # On SIGTERM, Covey leaves or stops at a commit.
        trainer._signal_connector.teardown()
        with contextlib.ExitStack() as ending:
            ending.callback(self._feed.close)
            self._writers = ending.enter_context(contextlib.closing(Writers(trainer)))
            if trainer._val_check_time_interval is not None:
                is_due = loop.epoch_loop._should_check_val_fx
                agreed = lambda fetcher: trainer.strategy.broadcast(is_due(fetcher))  # noqa: E731
                loop.epoch_loop._should_check_val_fx = agreed
                ending.callback(delattr, loop.epoch_loop, "_should_check_val_fx")
            try:
                self._settings.train(self._train, **self._values())
            except BaseException:
                # The callbacks' on_exception may save a checkpoint.
                trainer.strategy._is_alone = True
                raise
        loop.on_run_end()

    def _values(self) -> dict[str, Any]:
        trainer = self._trainer
        scaler = getattr(trainer.precision_plugin, "scaler", None)
        return dict(
            model=self._module,
            layout=self._layout,
            **numbered("optimizer", trainer.optimizers),
            **numbered("scheduler", [one.scheduler for one in trainer.lr_scheduler_configs]),
            **numbered("scaler", [scaler] if scaler else []),
            loader=self._feed,
            writers=self._writers,
            lists=self._lists,
            trainer=self._progress,
        )

    def _set_up_data(self) -> None:
        self._loop.setup_data()
        if fetcher := self._loop._data_fetcher:
            # Lightning has begun a loop over the loader, which the feed takes the place of.
            fetcher.teardown()
            fetcher.setup(None)

    def _leave_checkpoint(self) -> None:
        """Completes what the counters of `ckpt_path` were in the middle of when it was saved."""
        loop, inner = self._loop, self._loop.epoch_loop
        if inner.batch_progress.current.processed > inner.batch_progress.current.completed:
            inner.batch_progress.increment_completed()
        if loop.epoch_progress.current.processed > loop.epoch_progress.current.completed:
            loop.epoch_progress.increment_completed()
        if loop.is_resuming and self._module.automatic_optimization:
            inner._batches_that_stepped = inner.global_step
        inner.batch_progress.reset_on_restart()
        for one in (loop, inner, inner.val_loop):
            one.on_iteration_done()

    def _is_in_epoch(self) -> bool:
        counter = self._loop.epoch_progress.current
        return bool(counter.started > counter.processed)

    def _train(self, state: State) -> None:
        trainer, bar = self._trainer, self._trainer.progress_bar_callback
        torch.set_grad_enabled(True)
        has_begun = self._progress.commits > 0
        if self._writers.take_rank(has_begun) and self._has_started and bar:
            bar.on_train_start(trainer, self._module)
            bar.on_train_epoch_start(trainer, self._module)
        if has_begun:
            self._catch_up(state)
        else:
            self._reload(trainer.current_epoch)
            self._start()
            self._layout.begin_epoch()
        self._has_started = True
        self._uncommitted = 0 if has_begun else self._settings.commit_every
        while self._is_in_epoch() or not self._loop.done:
            self._train_epoch(state)
        self._commit(state)

    def _catch_up(self, state: State) -> None:
        """Runs the hooks that this process has missed, for what they do outside the state."""
        trainer, loop = self._trainer, self._loop
        epoch = trainer.current_epoch
        is_new_epoch = self._is_in_epoch() and self._epoch_started != epoch
        if self._has_started and not is_new_epoch:
            return
        trainer.strategy._is_alone = True
        self._reload(loop._last_train_dl_reload_epoch)
        if not self._has_started:
            self._layout.rewind_to_start()
            self._start()
        if is_new_epoch:
            self._layout.rewind_to_epoch()
            seed_generators(self._feed.seed, "epoch", epoch)
            call._call_callback_hooks(trainer, "on_train_epoch_start")
            call._call_lightning_module_hook(trainer, "on_train_epoch_start")
            self._epoch_started = epoch
        state.restore()
        trainer.strategy._is_alone = False

    def _start(self) -> None:
        seed_generators(self._feed.seed, "start")
        self._loop.on_run_start()

    def _reload(self, epoch: int) -> None:
        """Makes the loader as that epoch does, if the script has its loaders made anew."""
        loop, counter = self._loop, self._loop.epoch_progress.current
        if self._trainer.reload_dataloaders_every_n_epochs:
            present, counter.processed, loop._combined_loader = counter.processed, epoch, None
            seed_generators(self._feed.seed, "loader", epoch)
            self._set_up_data()
            counter.processed = present

    def _commit(self, state: State) -> None:
        self._progress.commits += 1
        self._progress.agree_on_time()
        self._uncommitted = 0
        state.commit(self._stepper.loss)

    def _train_epoch(self, state: State) -> None:
        trainer, loop, inner = self._trainer, self._loop, self._loop.epoch_loop
        if not self._is_in_epoch():
            if loop._should_reload_train_dl:
                self._reload(trainer.current_epoch)
            self._layout.begin_epoch()
            seed_generators(self._feed.seed, "epoch", trainer.current_epoch)
            loop.on_advance_start()
            inner.reset()
            self._epoch_started = trainer.current_epoch
        combined = loop._combined_loader
        is_single = combined.iterables is combined.flattened[0]
        epoch = Epoch(
            trainer.current_epoch,
            inner.batch_progress.current.completed,
            trainer.accumulate_grad_batches,
            trainer.num_training_batches,
            self._stepper.wants_wholes,
            self._stepper.is_sliced,
        )
        source = combined.iterables if is_single else _Batches(combined)
        for work in [] if inner.done else self._feed.steps(source, combined.flattened, epoch):
            if self._uncommitted >= self._settings.commit_every:
                self._commit(state)
            self._uncommitted += 1
            if not self._stepper.take(work) or inner.done:
                break
        loop.on_advance_end()
