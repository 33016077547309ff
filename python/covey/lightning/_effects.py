"""What `training_step` does besides the gradients: logging, updating metrics and filling lists.

Each worker has other slices. So these effects are noted and undone, and then every worker repeats
those of all slices in their order.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torchmetrics

from covey.lightning._lists import Lists
from covey.lightning._package import moved, pl
from covey.lightning._progress import metric_state, metrics_of, set_metric_state


@dataclasses.dataclass
class Effects:
    """Of one slice."""

    batch: int
    share: float
    logs: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    metric_calls: list[tuple[str, str, Any, Any]] = dataclasses.field(default_factory=list)
    appended: dict[str, list[Any]] = dataclasses.field(default_factory=dict)
    output: dict[str, Any] = dataclasses.field(default_factory=dict)
    should_stop: bool = False


def mean(values: list[Any], weights: list[float]) -> Any:
    if len(values) == 1:
        return values[0]
    stacked = torch.stack(values).double()
    weighed = stacked.movedim(0, -1) * stacked.new_tensor(weights)
    kind = values[0].dtype if values[0].is_floating_point() else torch.get_default_dtype()
    return (weighed.sum(-1) / sum(weights)).to(kind)


def _copied(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.clone()
    return list(value) if isinstance(value, list) else value


class Recorder:
    def __init__(self, trainer: Any, lists: Lists) -> None:
        self._lists = lists
        self._trainer, self._module = trainer, trainer.lightning_module
        self._results = trainer.fit_loop.epoch_loop._results
        kinds = (torchmetrics.Metric, torchmetrics.MetricCollection)
        parts = self._module.named_modules()
        self._updated = {name: part for name, part in parts if isinstance(part, kinds)}
        self._metrics = metrics_of(self._module)
        self._present = Effects(0, 0)
        self._samples: Any = None
        self._is_in_metric = False

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        """Around this worker's slices of a step."""
        connector, strategy = self._trainer._logger_connector, self._trainer.strategy
        states = [
            {name: _copied(value) for name, value in metric_state(metric).items()}
            for metric in self._metrics.values()
        ]
        with contextlib.ExitStack() as undo:
            undo.callback(setattr, connector, "_current_fx", connector._current_fx)
            _replace(undo, strategy, "_is_alone", True)
            _replace(undo, self._results, "log", self._note_log)
            for name, metric in self._updated.items():
                for method in ("update", "forward"):
                    noting = self._noting(name, method, getattr(metric, method))
                    _replace(undo, metric, method, noting)
            yield
        for metric, values in zip(self._metrics.values(), states, strict=True):
            set_metric_state(metric, values)

    @contextlib.contextmanager
    def slice(self, effects: Effects, samples: Any) -> Iterator[None]:
        self._present, self._samples = effects, samples
        lengths = self._lists.lengths()
        yield
        effects.appended = self._lists.take_added(lengths)
        effects.should_stop, self._samples = self._trainer.should_stop, None

    def repeat(self, slices: list[Effects]) -> None:
        """For the slices of one batch, as if `training_step` had had that whole."""
        device = self._module.device
        batch_values: dict[str, list[tuple[Any, float]]] = {}
        logs: dict[tuple[str, str], list[tuple[dict[str, Any], float]]] = {}
        for one in slices:
            for name, method, arguments, keywords in moved(one.metric_calls, device):
                getattr(self._updated[name], method)(*arguments, **keywords)
            for name, metric in self._metrics.items() if one.metric_calls else []:
                if isinstance(metric._forward_cache, torch.Tensor):
                    batch_values.setdefault(name, []).append((metric._forward_cache, one.share))
            self._lists.extend(one.appended)
            for log in one.logs:
                logs.setdefault((log["fx"], log["name"]), []).append((log, one.share))
            self._trainer.should_stop |= one.should_stop
        for name, pairs in batch_values.items():
            if len({value.shape for value, _ in pairs}) == 1:
                self._metrics[name]._forward_cache = mean(*map(list, zip(*pairs, strict=True)))
        for noted in logs.values():
            self._log(noted)

    def _noting(self, name: str, method: str, work: Callable[..., Any]) -> Callable[..., Any]:
        def noting(*arguments: Any, **keywords: Any) -> Any:
            if self._is_in_metric:
                return work(*arguments, **keywords)
            call = (name, method, moved(arguments, "cpu"), moved(keywords, "cpu"))
            self._present.metric_calls.append(call)
            self._is_in_metric = True
            try:
                return work(*arguments, **keywords)
            finally:
                self._is_in_metric = False

        return noting

    def _note_log(self, fx: str, name: str, value: Any, **keywords: Any) -> None:
        del keywords["sync_dist_fn"], keywords["sync_dist_group"]
        is_tensor = isinstance(value, torch.Tensor)
        reduction = getattr(keywords["reduce_fx"], "__name__", keywords["reduce_fx"]).lower()
        is_weighed = is_tensor and keywords["on_epoch"] and reduction in ("mean", "avg")
        if keywords["batch_size"] is None and is_weighed:
            keywords["batch_size"] = pl.utilities.data.extract_batch_size(self._samples)
        keywords |= {"value": value.detach().cpu() if is_tensor else None, "reduce_fx": reduction}
        self._present.logs.append({"fx": fx, "name": name, **keywords})

    def _log(self, noted: list[tuple[dict[str, Any], float]]) -> None:
        log = dict(noted[0][0])
        values = [one["value"] for one, _ in noted]
        if log["batch_size"] is not None:
            log["batch_size"] = sum(one["batch_size"] for one, _ in noted)
        if log["value"] is None:
            log["value"] = self._module.get_submodule(log["metric_attribute"])
        elif log["reduce_fx"] in ("sum", "min", "max"):
            log["value"] = getattr(torch.stack(values), log["reduce_fx"])().to(self._module.device)
        else:
            weights = [one["batch_size"] or share for one, share in noted]
            log["value"] = mean(values, weights).to(self._module.device)
        self._results.log(**log, sync_dist_fn=self._trainer.strategy.reduce)


def _replace(undo: contextlib.ExitStack, owner: Any, name: str, value: Any) -> None:
    own = vars(owner)
    if name in own:
        undo.callback(own.__setitem__, name, own[name])
    else:
        undo.callback(own.pop, name)
    own[name] = value
