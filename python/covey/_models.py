"""PyTorch's modules and optimisers in a state: their keys, and loading them with no second copy."""

import gc
import sys
from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import Any

from covey._codec import Borrowed, is_a, is_tensor, owned, sharding_refusal
from covey._group import Group


def is_module(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].nn.Module)


def is_optimizer(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].optim.Optimizer)


def place_of(value: Any) -> int:
    is_dense = is_tensor(value) and not value.is_sparse
    return int(value.data_ptr()) if is_dense and value.numel() else id(value)


def refuse_sharded(name: str, value: Any) -> None:
    """Refuses sharded models, before anything calls their `state_dict`, which is collective."""
    for part in value.modules() if is_module(value) else []:
        if is_a(part, "FullyShardedDataParallel", "FSDPModule"):
            raise sharding_refusal(f"state.{name}", "FSDP")


def trained_tensors(values: Iterable[Any]) -> list[Any]:
    """The dense tensors that only an optimiser's step should change."""
    found: list[Any] = []
    for value in values:
        if is_module(value):
            found += value.parameters()
        elif is_optimizer(value):
            states = [state for state in value.state.values() if isinstance(state, dict)]
            found += [one for state in states for one in state.values() if is_tensor(one)]
    return [tensor for tensor in found if not tensor.is_sparse]


def _wrappers(model: Any) -> list[tuple[str, str]]:
    """For each wrapper, outermost first: the prefix of its keys, and that of the module in it."""
    parallel = sys.modules["torch"].nn.parallel
    found = []
    for path, part in model.named_modules():
        outer = f"{path}." if path else ""
        if "_orig_mod" in part._modules:
            found.append((outer, f"{outer}_orig_mod."))
        elif isinstance(part, parallel.DistributedDataParallel | parallel.DataParallel):
            found.append((outer, f"{outer}module."))
    return found


def _renamed(contents: Any, rename: Callable[[str], str]) -> Any:
    result: Any = OrderedDict((rename(key), item) for key, item in contents.items())
    if (metadata := getattr(contents, "_metadata", None)) is not None:
        result._metadata = OrderedDict(
            (rename(f"{path}." if path else "")[:-1], item) for path, item in metadata.items()
        )
    return result


def _moving(starts: list[tuple[str, str]]) -> Callable[[str], str]:
    def rename(key: str) -> str:
        for old, new in starts:
            key = new + key[len(old) :] if key.startswith(old) else key
        return key

    return rename


def _unwrapped(contents: Any, wrappers: list[tuple[str, str]]) -> Any:
    starts = [(inner, outer) for outer, inner in reversed(wrappers)]
    return _renamed(contents, _moving(starts)) if starts else contents


def plain_state_dict(model: Any) -> Any:
    """With the keys that the model has without `torch.compile` and DDP."""
    return _unwrapped(model.state_dict(), _wrappers(model))


def _with_own_keys(model: Any, saved: Any) -> Any:
    own = model.state_dict()
    if not all(isinstance(one, dict) for one in (own, saved)) or own.keys() == saved.keys():
        return saved
    wrappers = _wrappers(model)
    # States of version 1 have the wrappers' names in their keys.
    saved = _renamed(saved, lambda key: key.replace("_orig_mod.", ""))
    inner = _renamed(saved, lambda key: key.removeprefix("module."))
    plain = _unwrapped(own, wrappers).keys()
    saved = inner if inner.keys() == plain != saved.keys() else saved
    return _renamed(saved, _moving(wrappers))


def load_module(model: Any, saved: Any) -> None:
    """Its parameters and buffers are copied straight from the commit, each to its own device."""
    saved = _with_own_keys(model, saved)
    is_usual = type(model).load_state_dict is sys.modules["torch"].nn.Module.load_state_dict
    if not (is_usual and isinstance(saved, dict)):
        model.load_state_dict(owned(saved))
        return
    own = dict(model.named_parameters(remove_duplicate=False))
    own.update(model.named_buffers(remove_duplicate=False))
    borrowed = set()
    for key, item in saved.items():
        is_borrowed = key in own and isinstance(item, Borrowed) and is_tensor(item.view)
        saved[key] = item.view if is_borrowed else owned(item)
        if is_borrowed:
            borrowed.add(item.view.data_ptr())
    try:
        model.load_state_dict(saved)
    finally:
        # A layer may keep the tensor that it is given, as for a buffer whose size varies.
        for tensor in [*model.parameters(), *model.buffers()]:
            if (
                not sys.modules["torch"].nn.parameter.is_lazy(tensor)
                and place_of(tensor) in borrowed
            ):
                tensor.data = tensor.data.clone()


def _optimizers_tensor(parameter: Any, held: Any, saved: Borrowed, written: set[int]) -> Any:
    view = saved.view
    is_dense = is_tensor(held) and not held.is_sparse and 0 not in held.stride()
    if is_dense and (held.shape, held.dtype) == (view.shape, view.dtype):
        if place_of(held) not in written:
            written.add(place_of(held))
            held.detach().copy_(view)
            return held
    elif view.dim() and view.shape == parameter.shape and not parameter.is_sparse:
        # Fused optimisers need the parameter's own strides.
        empty = sys.modules["torch"].empty_like(
            parameter, dtype=view.dtype, device=parameter.device
        )
        return empty.copy_(view)
    return saved.copy(parameter)


def load_optimizer(optimizer: Any, saved: Any, written: set[int]) -> None:
    """`load_state_dict` keeps the tensors that it is given, so it gets the optimiser's present
    ones, filled with the saved values."""
    is_usual = isinstance(saved, dict) and isinstance(saved.get("state"), dict)
    groups = saved.get("param_groups", []) if is_usual else []
    numbers = [number for group in groups for number in group["params"]]
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    for number, parameter in zip(numbers, parameters, strict=False):
        state, held = saved["state"].get(number), optimizer.state.get(parameter, {})
        for key, item in state.items() if isinstance(state, dict) else []:
            if isinstance(item, Borrowed) and is_tensor(item.view):
                state[key] = _optimizers_tensor(parameter, held.get(key), item, written)
            else:
                state[key] = owned(item, parameter)
    optimizer.load_state_dict(owned(saved))


def binds_to_processes(group: Group) -> bool:
    """Whether the program holds a process group that Covey cannot form anew."""
    distributed = sys.modules.get("torch.distributed")
    if not (distributed and distributed.is_available() and distributed.is_initialized()):
        return False
    if group._transport is None:
        return bool(distributed.get_world_size() > 1)
    wrapper = sys.modules["torch"].nn.parallel.DistributedDataParallel
    kinds = set(map(type, gc.get_objects())) if group._transport.can_regroup else set()
    return any(issubclass(kind, wrapper) for kind in kinds)
