"""Which commits count while an averager takes local steps. Such a commit ends a period, and is made
once the workers have shared that period's steps."""

import dataclasses
from typing import Any

from covey import _models
from covey._codec import Encoding
from covey._errors import UnsupportedError
from covey._values import Held


@dataclasses.dataclass
class Momentum:
    """The outer optimiser's. One that a state has loaded is free for the next averager to take."""

    values: Any
    is_taken: bool = False


def copy_unshared(encoding: Encoding, held: dict[str, Held], shared: list[Any]) -> None:
    """The shared tensors are read only once they hold all workers' steps. One that the encoding has
    copied already would hold only this worker's."""
    places = {tensor.data_ptr() for tensor in shared if tensor.numel()}
    kept = encoding.copy_all_but(lambda tensor: tensor.data_ptr() in places)
    copied = places - {tensor.data_ptr() for tensor in kept}
    for name, one in held.items():
        for path, parameter in one.value.named_parameters() if _models.is_module(one.value) else []:
            if parameter.data_ptr() in copied:
                raise UnsupportedError(
                    f"{name}.{path} is a subclass of Tensor, or its module's state_dict() does not "
                    "give the parameter itself, so an Averager with every= cannot commit it"
                )


class LateCommits:
    def __init__(self) -> None:
        self._calls = 0  # of `commit`, since the latest that counted
        self._local_steps: Any = None
        self._called_at = 0  # its count of steps at the latest call
        self._steps = 0  # since the latest call that counted, whichever averagers took them

    def is_due(self, local_steps: Any) -> bool:
        """Notes a call. It counts if the next one, after as many steps, would be too late."""
        if local_steps is not self._local_steps:
            self._local_steps, self._called_at = local_steps, local_steps.began_at
        gap, self._called_at = local_steps.steps - self._called_at, local_steps.steps
        self._calls += 1
        self._steps += gap
        if not local_steps.has_news or self._steps + gap <= local_steps.period:
            return False
        self._steps = 0
        return True

    def take_back_last_call(self) -> bool:
        """If a call since the latest step did not count, forgets it, to be made again."""
        is_owed = bool(self._calls and self._local_steps.steps == self._called_at)
        self._calls -= is_owed
        return is_owed

    def take(self, more: int = 1) -> int:
        """The calls that a commit made now stands for."""
        calls, self._calls = self._calls + more, 0
        return calls
