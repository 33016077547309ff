"""What a Trainer knows of a run besides the weights, as a value of the state."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import torch
import torchmetrics

from covey.lightning._package import pl, result

_CONNECTORS = "_progress_bar_metrics _logged_metrics _callback_metrics _current_fx _first_loop_iter"
_SUMS = ["value", "cumulated_batch_size"]


def _attributes(owner: Any, names: list[str]) -> dict[str, Any]:
    return {name: getattr(owner, name) for name in names if hasattr(owner, name)}


def _set_attributes(owner: Any, values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        setattr(owner, name, value)


def metrics_of(module: Any) -> dict[str, Any]:
    parts = module.named_modules()
    return {name: part for name, part in parts if isinstance(part, torchmetrics.Metric)}


def metric_state(metric: Any) -> dict[str, Any]:
    return _attributes(metric, [*metric._defaults, "_update_count", "_forward_cache"])


def set_metric_state(metric: Any, values: Mapping[str, Any]) -> None:
    _set_attributes(metric, {**values, "_computed": None})


def _saved_result(logged: Any) -> dict[str, Any]:
    meta = logged.meta
    names = [one.name for one in dataclasses.fields(meta) if one.name not in ("_sync", "reduce_fx")]
    kept = ["has_reset", "_forward_cache", "_update_count", *_SUMS * logged.is_tensor]
    return {
        "meta": _attributes(meta, names) | {"reduce_fx": meta.reduce_fx.__name__},
        "rank_zero_only": meta.sync.rank_zero_only,
        "is_tensor": logged.is_tensor,
        "values": _attributes(logged, kept),
    }


def _loaded_result(saved: Mapping[str, Any], trainer: Any) -> Any:
    meta = result._Metadata(**saved["meta"])
    meta.sync = result._Sync(fn=trainer.strategy.reduce, rank_zero_only=saved["rank_zero_only"])
    logged = result._ResultMetric(meta, saved["is_tensor"])
    _set_attributes(logged, saved["values"])
    if not logged.is_tensor:
        logged.value = trainer.lightning_module.get_submodule(meta.metric_attribute)
    return logged


def _plain(values: Mapping[str, Any]) -> dict[str, Any]:
    """The public numbers and tensors."""
    return {
        name: value
        for name, value in values.items()
        if type(value) in (bool, int, float, torch.Tensor) and name[0] != "_" and name != "training"
    }


def _copies(trainer: Any) -> dict[str, Any]:
    """The models that callbacks keep, such as an average of the weights."""
    return {
        f"{callback.state_key}.{name}": value
        for callback in trainer.callbacks
        for name, value in vars(callback).items()
        if isinstance(value, torch.nn.Module) and value is not trainer.lightning_module
    }


def _counters(loop: Any) -> list[Any]:
    """Those of the loop and of its inner loops."""
    found = []
    for part in vars(loop).values():
        if isinstance(part, pl.loops.progress._BaseProgress):
            found.append(part)
        elif isinstance(part, pl.loops._Loop):
            found += _counters(part)
    return found


class Progress:
    def __init__(self, trainer: Any) -> None:
        self._trainer = trainer
        self.commits = 0
        self._times: dict[str, Any] = {}
        self._counters = _counters(trainer.fit_loop)
        fit, epoch = trainer.fit_loop, trainer.fit_loop.epoch_loop
        self._places = [
            (self, ["commits"]),
            (trainer, ["should_stop", "accumulate_grad_batches"]),
            (trainer._logger_connector, _CONNECTORS.split()),
            (fit, ["_last_train_dl_reload_epoch"]),
            (epoch, ["_batches_that_stepped"]),
            (epoch.val_loop, ["_has_run"]),
        ]

    def agree_on_time(self) -> None:
        """Collective: each worker's clock differs, so that of worker 0 is saved for `max_time`."""
        timers = [one for one in self._trainer.callbacks if isinstance(one, pl.callbacks.Timer)]
        share = self._trainer.strategy.broadcast
        self._times = {one.state_key: share(one.state_dict()) for one in timers}

    def state_dict(self) -> dict[str, Any]:
        trainer, module = self._trainer, self._trainer.lightning_module
        results = trainer.fit_loop.epoch_loop._results
        return {
            "counters": [one.state_dict() for one in self._counters],
            "attributes": [_attributes(owner, names) for owner, names in self._places],
            "logged": {key: _saved_result(one) for key, one in results.items()},
            "metrics": {name: metric_state(one) for name, one in metrics_of(module).items()},
            "module": _plain(vars(module)),
            "hparams": _plain(module.hparams),
            "callbacks": {one.state_key: one.state_dict() for one in trainer.callbacks}
            | self._times,
            "copies": {name: one.state_dict() for name, one in _copies(trainer).items()},
            "data": trainer.datamodule.state_dict() if trainer.datamodule else {},
        }

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        trainer, module = self._trainer, self._trainer.lightning_module
        for counter, values in zip(self._counters, saved["counters"], strict=True):
            counter.load_state_dict(values)
        for (owner, _), values in zip(self._places, saved["attributes"], strict=True):
            _set_attributes(owner, values)
        for name, metric in metrics_of(module).items():
            set_metric_state(metric, saved["metrics"][name])
        _set_attributes(module, saved["module"])
        module.hparams.update(saved["hparams"])
        for callback in trainer.callbacks:
            if values := saved["callbacks"].get(callback.state_key):
                callback.load_state_dict(values)
        for name, copy in _copies(trainer).items():
            if name in saved["copies"]:
                copy.load_state_dict(saved["copies"][name])
        if saved["data"]:
            trainer.datamodule.load_state_dict(saved["data"])
        epoch = trainer.fit_loop.epoch_loop
        epoch._results.clear()
        epoch._results.update({k: _loaded_result(v, trainer) for k, v in saved["logged"].items()})
        # A worker may have been lost in the middle of a validation.
        epoch.val_loop._results.clear()
        trainer.training = True
