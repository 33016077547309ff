"""Which commits count while an averager takes local steps. Such a commit ends a period, and is made
once the workers have shared that period's steps."""

import dataclasses
from typing import Any


@dataclasses.dataclass
class Momentum:
    """The outer optimiser's. One that a state has loaded is free for the next averager to take."""

    values: Any
    is_taken: bool = False


class LateCommits:
    def __init__(self) -> None:
        self._calls = 0  # of `commit`, since the latest that counted
        self._local_steps: Any = None
        # Its count of steps at the latest call, and at the latest that counted.
        self._called_at = self._counted_at = 0

    def is_due(self, local_steps: Any) -> bool:
        """Notes a call. It counts if the next one, after as many steps, would be too late."""
        if local_steps is not self._local_steps:
            self._local_steps = local_steps
            self._called_at = self._counted_at = local_steps.began_at
        steps = local_steps.steps
        gap, self._called_at = steps - self._called_at, steps
        self._calls += 1
        if not local_steps.has_news or steps - self._counted_at + gap <= local_steps.period:
            return False
        self._counted_at = steps
        return True

    def is_owed(self) -> bool:
        """Whether a call since the latest step did not count."""
        return bool(self._calls and self._local_steps.steps == self._called_at)

    def take(self, more: int = 1) -> int:
        """The calls that a commit made now stands for."""
        calls, self._calls = self._calls + more, 0
        return calls
