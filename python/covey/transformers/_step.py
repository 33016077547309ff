"""One step of the optimiser, with the Trainer's events around it."""

from typing import Any, NamedTuple

import torch
from transformers.optimization import GreedyLR

from covey._frameworks.feed import Feed, Work
from covey.torch import Averager

_BY_METRIC = (torch.optim.lr_scheduler.ReduceLROnPlateau, GreedyLR)


class _Result(NamedTuple):
    """Of one slice."""

    loss: float
    weight: float
    is_of_items: bool  # whether the loss is a mean over tokens or the like, and not over samples
    operations: float
    tokens: int


class Stepper:
    def __init__(self, trainer: Any, model: Any, feed: Feed) -> None:
        self._trainer, self._model, self._feed = trainer, model, feed
        self._averager = Averager(trainer.model, feed)
        # Of the latest step.
        self.loss: float | None = None
        self.norm: Any = None
        self.rate: float | None = None

    def tell(self, event: str) -> None:
        trainer = self._trainer
        tell = getattr(trainer.callback_handler, event)
        trainer.control = tell(trainer.args, trainer.state, trainer.control)

    def take(self, work: Work) -> None:
        """The events come on every worker, as often as in a single process."""
        trainer, model = self._trainer, self._model
        step = self._feed.begin(work)
        trainer.accelerator.gradient_state._set_sync_gradients(True)
        # A slice's loss is its own mean, which the Averager weighs.
        trainer.current_gradient_accumulation_steps = 1
        self.tell("on_step_begin")
        # Validation has left these in its mode, and a worker may have no slice that changes it.
        model.train()
        getattr(trainer.optimizer, "train", int)()
        mine = []
        for part, inputs in self._feed.own_slices(work, step):
            mine.append(result := self._train_slice(inputs, part.share))
            if result.is_of_items:
                step.weigh(result.weight)
        self._averager.average()
        self._count(self._feed.results(work, mine))
        for _ in range(work.batches - 1):
            self.tell("on_substep_end")
        self._update()

    def _train_slice(self, inputs: Any, share: float) -> _Result:
        trainer, state = self._trainer, self._trainer.state
        _, items = trainer.get_batch_samples(iter([inputs]), 1, trainer.args.device)
        loss = trainer.training_step(self._model, inputs, items)
        before = state.num_input_tokens_seen
        trainer._track_num_input_tokens(inputs)
        tokens, state.num_input_tokens_seen = state.num_input_tokens_seen - before, before
        is_of_items = items is not None and trainer.loss_is_scaled_for_ga is not False
        weight, operations = items if is_of_items else share, trainer.floating_point_ops(inputs)
        return _Result(float(loss), float(weight), is_of_items, float(operations), tokens)

    def _count(self, results: list[_Result]) -> None:
        trainer = self._trainer
        counted = [one for one in results if one.weight]
        total = sum(one.weight for one in counted)
        self.loss = sum(one.loss * one.weight / total for one in counted)
        if trainer.args.logging_nan_inf_filter and not abs(self.loss) < float("inf"):
            steps = trainer.state.global_step - trainer._globalstep_last_logged
            trainer._tr_loss += trainer._tr_loss / (steps + 1)
        else:
            trainer._tr_loss += self.loss
        trainer.current_flos += sum(one.operations for one in results)
        trainer.state.num_input_tokens_seen += sum(one.tokens for one in results)

    def _update(self) -> None:
        trainer, model = self._trainer, self._model
        clipped = trainer._clip_grad_norm(model) if trainer.args.max_grad_norm > 0 else None
        self.norm = trainer._get_grad_norm(model, grad_norm=clipped)
        self.tell("on_pre_optimizer_step")
        trainer.optimizer.step()
        self.tell("on_optimizer_step")
        self.rate = trainer._get_learning_rate()
        is_skipped = trainer.accelerator.optimizer_step_was_skipped
        if not is_skipped and not isinstance(trainer.lr_scheduler, _BY_METRIC):
            trainer.lr_scheduler.step()
        model.zero_grad()
        trainer.state.global_step += 1
