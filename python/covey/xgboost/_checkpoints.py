"""An engine in a run folder. `train` and Spark write the same folders."""

import contextlib
import ctypes
import json
import math
import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from covey import _structs
from covey._arrays import c_text, integer, view
from covey._caller import Handle
from covey._errors import ArgumentError, CoveyError, InputError, Stopped, status_of
from covey._native import c
from covey.xgboost._booster import setting_array
from covey.xgboost._engine import Engine
from covey.xgboost._params import Settings


def run_settings(train: int, evaluations: Mapping[str, int], *custom: str) -> Settings:
    """What makes a run, beside its parameters. The numbers are the matrices' contents, which do not
    depend on the order of the rows."""
    named = ", ".join(f"{name}={content:016x}" for name, content in evaluations.items())
    return (
        ("the trainer", "covey.xgboost"),
        ("the data's fingerprint", f"{train:016x}"),
        ("the evaluations' fingerprints", named or "none"),
        *((name, "given") for name in custom),
    )


class Checkpoints:
    """Collective: it brings a new engine to the newest checkpoint. Without a folder it saves
    nothing. `callbacks` has the model's `attributes` as those have set them, and the class of any
    that the run was `stopped_by`."""

    def __init__(
        self,
        engine: Engine,
        folder: str | os.PathLike[str] | None,
        settings: Settings,
        every: int = 0,
        seconds: float = 30,
    ) -> None:
        if re.match(r"[a-zA-Z][a-zA-Z0-9+.-]+:/", str(folder)):
            raise ArgumentError(f"checkpoint_dir is {folder}; only covey.spark takes a URI")
        self._engine, self._group = engine, engine.group
        options = _structs.StateOptions(
            run_folder=None if folder is None else c_text("checkpoint_dir", folder),
            settings=setting_array(settings),
            setting_count=len(settings),
            checkpoint_every=integer("checkpoint_every", every, 0),
            checkpoint_seconds=seconds,
            min_workers=1,
            warn=engine.listen,
        )
        group = engine.group
        self._handle = Handle(
            group._caller, "state_create", c.state_destroy, group._handle, options
        )
        self._handle.needs.append(engine.handle)
        group._do(c.state_add_booster, self._handle, b"booster", engine.handle)
        group._do(c.py_state_add_blob, self._handle, b"callbacks")
        self._stage({})
        group._do(c.py_state_enter, self._handle)
        size = ctypes.c_size_t()
        blob = view(group._do(c.py_state_blob, self._handle, size), size.value, np.uint8)
        try:
            self.callbacks: dict[str, Any] = json.loads(blob.tobytes())
            engine.change(tuple(self.callbacks.pop("params").items()))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"{folder}: damaged: the callbacks' item cannot be read") from error

    def _stage(self, callbacks: dict[str, Any]) -> None:
        text = json.dumps(callbacks | {"params": self._engine.changes}).encode()
        room, epoch = ctypes.c_void_p(), max(self._engine.rounds - 1, 0)
        self._group._do(c.py_state_stage, self._handle, epoch, len(text), room)
        view(room.value, len(text), np.uint8)[:] = np.frombuffer(text, np.uint8)

    def commit(self, callbacks: dict[str, Any]) -> None:
        """Commits the new rounds. A checkpoint that is due starts in the background."""
        self._stage(callbacks)
        latest = self._engine.metrics()[1][-1]
        rounds = self._engine.rounds - c.state_step(self._handle)
        loss = latest[0] if len(latest) else math.nan
        self._group._do(c.state_commit_steps, self._handle, rounds, loss)

    def save(self) -> None:
        """Saves the latest commit, and waits for the disk."""
        self._group._do(c.state_checkpoint, self._handle)
        self._group._do(c.py_state_salvage, self._handle)

    def finish(self) -> None:
        self._group._do(c.py_state_leave, self._handle, 0)

    def abandon(self, failure: BaseException) -> None:
        """After a failure, saves the latest commit if that cannot leave other workers waiting."""
        with contextlib.suppress(CoveyError, Stopped):
            if isinstance(failure, Stopped):
                self._group._do(c.py_state_leave, self._handle, status_of(Stopped))
            elif self._group.workers == 1:
                self.save()
