"""What a Trainer knows of a run besides the weights, as a value of the state."""

import json
from collections.abc import Mapping
from typing import Any

from transformers.trainer_callback import ExportableState

from covey._frameworks import objects
from covey._group import init

# These follow from the worker, the arguments or the callbacks.
_NOT_SAVED = {
    *["is_local_process_zero", "is_world_process_zero", "max_steps", "num_train_epochs"],
    *["logging_steps", "eval_steps", "save_steps", "stateful_callbacks", "log_history"],
}
_OWN = ["commits", "epoch", "batches", "is_in_epoch"]
_TRAINERS = ["_tr_loss", "_total_loss_scalar", "_globalstep_last_logged", "_initial_global_step"]


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


class Progress:
    def __init__(self, trainer: Any) -> None:
        self._trainer = trainer
        self.commits = self.epoch = self.batches = 0  # the batches that the epoch has had
        self.is_in_epoch = False
        # The entries of the log that all workers have, as JSON.
        self._history: list[str] = []

    def agree(self) -> None:
        """Collective: gives all workers worker 0's log and counters. That one alone knows of the
        saved checkpoints, and each has its own timings. Any of them may ask to stop."""
        group, trainer = init(), self._trainer
        history, control = trainer.state.log_history, trainer.control
        known = min(len(self._history), len(history))
        news = [json.dumps(entry, default=_plain) for entry in history[known:]]
        stops = (control.should_epoch_stop, control.should_training_stop)
        mine = (stops, (self._counters(), known, news) if group.rank == 0 else None)
        found: list[Any] = objects.of_all(group, "the end of a step", mine)
        control.should_epoch_stop = any(stops[0] for stops, _ in found)
        control.should_training_stop = any(stops[1] for stops, _ in found)
        counters, known, news = found[0][1]
        vars(trainer.state).update(counters)
        self._history[known:] = news
        history[known:] = map(json.loads, news)

    def state_dict(self) -> dict[str, Any]:
        trainer = self._trainer
        is_early = trainer.state.global_step < trainer.state.max_steps
        return {
            "own": {name: getattr(self, name) for name in _OWN},
            "trainer": {name: getattr(trainer, name) for name in [*_TRAINERS, "current_flos"]},
            "counters": self._counters(),
            "history": "\n".join(self._history).encode(),
            "has_stopped_early": is_early and trainer.control.should_training_stop,
            "callbacks": {
                name: one.state()["attributes"] for name, one in self._callbacks().items()
            },
        }

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        trainer = self._trainer
        vars(self).update(saved["own"])
        vars(trainer).update(saved["trainer"])
        trainer._tr_loss = trainer._tr_loss.to(trainer.args.device)
        vars(trainer.state).update(saved["counters"])
        self._history = saved["history"].decode().splitlines()
        trainer.state.log_history = list(map(json.loads, self._history))
        vars(trainer.control).update(dict.fromkeys(vars(trainer.control), False))
        trainer.control.should_training_stop = saved["has_stopped_early"]
        for name, callback in self._callbacks().items():
            vars(callback).update(saved["callbacks"].get(name, {}))

    def _counters(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self._trainer.state).items() if k not in _NOT_SAVED}

    def _callbacks(self) -> dict[str, Any]:
        found = self._trainer.callback_handler.callbacks
        exportable = [one for one in found if isinstance(one, ExportableState)]
        return {f"{i} {type(one).__name__}": one for i, one in enumerate(exportable)}
