"""`Trainer.train`'s loop over the epochs, as a training function that can be called again.

A commit comes just before a step. So a run always goes on inside an epoch that has begun.
"""

import contextlib
import time
from typing import Any

import torch
from transformers.trainer_callback import ExportableState, TrainerCallback
from transformers.trainer_utils import get_last_checkpoint

from covey._draws import seed_generators
from covey._errors import InputError
from covey._frameworks.feed import Epoch, Feed
from covey._frameworks.layout import Layout
from covey._frameworks.order import undivide
from covey._frameworks.settings import numbered
from covey._state import State
from covey.transformers._process import take_rank
from covey.transformers._progress import Progress
from covey.transformers._step import Stepper


class Training:
    def __init__(self, trainer: Any, resume: Any, trial: Any, ignored_keys: Any) -> None:
        self._trainer = trainer
        self._resume, self._trial, self._ignored_keys = resume, trial, ignored_keys
        loader = trainer.get_train_dataloader()
        # Accelerate's wrapper has an order of its own, and takes the batches to the device.
        self._loader = getattr(loader, "base_dataloader", loader)
        undivide(self._loader)
        sizes = trainer.set_initial_training_values(trainer.args, self._loader)
        self._epochs, self._epoch_steps, _, self._samples, _, self._batches, self._steps = sizes
        self._start_counters(None)
        self._model, _ = trainer._prepare_for_training(self._steps, loader, None)
        seed = trainer.args.seed if trainer.args.data_seed is None else trainer.args.data_seed
        self._feed = Feed(trainer._settings, seed)
        self._stepper = Stepper(trainer, self._model, self._feed)
        self._optimizer = getattr(trainer.optimizer, "optimizer", trainer.optimizer)
        self._layout = Layout(trainer.model, [self._optimizer])
        self._progress = Progress(trainer)
        self._has_started = False  # in this process
        self._epoch_started = -1  # the same
        self._uncommitted = 0  # steps
        self._start_time = time.time()

    def run(self) -> Any:
        trainer = self._trainer
        scaler = trainer.accelerator.scaler
        with contextlib.closing(self._feed):
            trainer._settings.train(
                self._train,
                model=trainer.model,
                layout=self._layout,
                optimizer=self._optimizer,
                scheduler=trainer.lr_scheduler,
                **numbered("scaler", [scaler] if scaler else []),
                loader=self._feed,
                trainer=self._progress,
            )
        return trainer._finalize_training(self._trial, self._samples, self._start_time)

    def _start_counters(self, checkpoint: str | None) -> tuple[int, int]:
        trainer = self._trainer
        place: tuple[int, int] = trainer._init_training_state(
            self._steps, self._epoch_steps, self._epochs, checkpoint, self._trial
        )
        trainer._tr_loss = torch.zeros((), device=trainer.args.device)
        trainer._total_loss_scalar = 0.0
        trainer._initial_num_input_tokens_seen = trainer.state.num_input_tokens_seen
        trainer._initial_global_step = trainer._globalstep_last_logged = trainer.state.global_step
        return place

    def _train(self, state: State) -> None:
        trainer, progress = self._trainer, self._progress
        self._take_rank()
        if progress.commits:
            self._catch_up(state)
            self._uncommitted = 0
        else:
            self._begin()
            self._uncommitted = trainer._settings.commit_every
        while progress.is_in_epoch or not self._is_over():
            self._train_epoch(state)
        self._commit(state)

    def _is_over(self) -> bool:
        trainer = self._trainer
        is_through = (
            self._progress.epoch >= self._epochs or trainer.state.global_step >= self._steps
        )
        return bool(is_through or trainer.control.should_training_stop)

    def _take_rank(self) -> None:
        trainer, state = self._trainer, self._trainer.state
        was_writing = state.is_world_process_zero
        take_rank(trainer.args)
        state.is_world_process_zero = trainer.is_world_process_zero()
        state.is_local_process_zero = trainer.is_local_process_zero()
        if self._has_started and state.is_world_process_zero and not was_writing:
            # The progress bar and the reporting callbacks have not opened anything here yet.
            for callback in trainer.callback_handler.callbacks:
                kinds = set(type(callback).__mro__) - {TrainerCallback, ExportableState}
                if any(kind.__module__.startswith("transformers.") for kind in kinds):
                    if hasattr(callback, "_initialized"):
                        callback._initialized = False
                    given = {"model": trainer.model, "processing_class": trainer.processing_class}
                    callback.on_train_begin(trainer.args, state, trainer.control, **given)

    def _begin(self) -> None:
        """Only a run without a commit reads the Trainer's own checkpoint. A later start might find
        one that is half written."""
        trainer, checkpoint = self._trainer, self._resume
        if checkpoint is True and not (checkpoint := get_last_checkpoint(trainer.args.output_dir)):
            raise InputError(f"{trainer.args.output_dir} has no checkpoint to resume from")
        if checkpoint:
            trainer._load_from_checkpoint(checkpoint)
            trainer._load_optimizer_and_scheduler(checkpoint)
            trainer._load_scaler(checkpoint)
            self._progress.epoch, self._progress.batches = self._start_counters(checkpoint)
        seed_generators(self._feed.seed, "start")
        self._model.zero_grad()
        self._stepper.tell("on_train_begin")
        self._has_started = True
        if trainer.args.eval_on_start:
            trainer._evaluate(self._trial, self._ignored_keys, skip_scheduler=True)
        self._progress.agree()

    def _catch_up(self, state: State) -> None:
        """Sends the events that this process has missed, for what they do outside the state."""
        progress = self._progress
        is_new_epoch = progress.is_in_epoch and self._epoch_started != progress.epoch
        if self._has_started and not is_new_epoch:
            return
        if not self._has_started:
            self._trainer._initial_num_input_tokens_seen = self._trainer.state.num_input_tokens_seen
            self._layout.rewind_to_start()
            seed_generators(self._feed.seed, "start")
            self._stepper.tell("on_train_begin")
        if is_new_epoch:
            self._layout.rewind_to_epoch()
            self._begin_epoch()
        self._has_started = True
        state.restore()

    def _begin_epoch(self) -> None:
        seed_generators(self._feed.seed, "epoch", self._progress.epoch)
        self._stepper.tell("on_epoch_begin")
        self._progress.is_in_epoch, self._epoch_started = True, self._progress.epoch

    def _commit(self, state: State) -> None:
        self._progress.commits += 1
        self._uncommitted = 0
        state.commit(self._stepper.loss)

    def _train_epoch(self, state: State) -> None:
        trainer, progress, stepper = self._trainer, self._progress, self._stepper
        if not progress.is_in_epoch:
            self._layout.begin_epoch()
            self._begin_epoch()
        epoch = Epoch(progress.epoch, progress.batches, trainer.args.gradient_accumulation_steps)
        is_through = True
        for work in self._feed.steps(self._loader, [self._loader], epoch):
            if self._uncommitted >= trainer._settings.commit_every:
                self._commit(state)
            self._uncommitted += 1
            stepper.take(work)
            progress.batches += work.batches
            trainer.state.epoch = progress.epoch + progress.batches / self._batches
            self._end("on_step_end")
            if trainer.control.should_training_stop or trainer.control.should_epoch_stop:
                is_through = work.is_last or trainer.control.should_epoch_stop
                break
        if progress.batches == 0:
            raise InputError(f"the training data has no batch in epoch {progress.epoch}")
        self._end("on_epoch_end")
        progress.is_in_epoch = False
        # Otherwise a run with more steps goes on from here.
        if is_through:
            progress.epoch, progress.batches = progress.epoch + 1, 0

    def _end(self, event: str) -> None:
        trainer, stepper = self._trainer, self._stepper
        stepper.tell(event)
        trainer._maybe_log_save_evaluate(
            *(trainer._tr_loss, stepper.norm, self._model, self._trial, self._progress.epoch),
            *(self._ignored_keys, self._start_time),
            learning_rate=stepper.rate,
        )
        self._progress.agree()
