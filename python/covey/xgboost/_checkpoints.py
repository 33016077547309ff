"""Engines in a run folder. `train` and Spark write the same folders."""

import contextlib
import ctypes
import json
import math
import os
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from covey import _structs
from covey._arrays import c_text, integer, view
from covey._caller import Handle
from covey._errors import ArgumentError, CoveyError, InputError, Stopped, status_of
from covey._group import Group
from covey._native import c
from covey.xgboost._booster import setting_array
from covey.xgboost._engine import Engine
from covey.xgboost._params import Settings

Folder = str | os.PathLike[str] | None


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


def check_folder(folder: Folder) -> None:
    if re.match(r"[a-zA-Z][a-zA-Z0-9+.-]+:/", str(folder)):
        raise ArgumentError(f"checkpoint_dir is {folder}; only covey.spark takes a URI")


def _warn(_: int, message: bytes) -> None:
    warnings.warn(message.decode(errors="replace"), RuntimeWarning, stacklevel=1)


_WARN = _structs.Warn(_warn)


class RunFolder:
    """Collective: it brings new engines to the newest checkpoint, which also has an object of JSON
    for all else that a resume needs. Without a folder it saves nothing."""

    def __init__(
        self,
        group: Group,
        engines: Sequence[Engine],
        folder: Folder,
        settings: Settings,
        every: int,
        seconds: float,
    ) -> None:
        check_folder(folder)
        self._group, self._folder = group, folder
        options = _structs.StateOptions(
            run_folder=None if folder is None else c_text("checkpoint_dir", folder),
            settings=setting_array(settings),
            setting_count=len(settings),
            checkpoint_every=integer("checkpoint_every", every, 0),
            checkpoint_seconds=seconds,
            min_workers=1,
            warn=engines[0].listen if engines else _WARN,
        )
        self._handle = Handle(
            group._caller, "state_create", c.state_destroy, group._handle, options
        )
        for number, engine in enumerate(engines):
            self._handle.needs.append(engine.handle)
            name = f"booster{number or ''}".encode()
            group._do(c.state_add_booster, self._handle, name, engine.handle)
        group._do(c.py_state_add_blob, self._handle, b"callbacks")
        self._stage(0, {"params": {}})
        group._do(c.py_state_enter, self._handle)

    def read(self, restore: Callable[[dict[str, Any]], None]) -> dict[str, Any]:
        """The checkpoint's object, which `restore` gets first. It is empty for a new run."""
        if c.state_step(self._handle) == 0:
            return {}
        size = ctypes.c_size_t()
        blob = view(self._group._do(c.py_state_blob, self._handle, size), size.value, np.uint8)
        try:
            saved: dict[str, Any] = json.loads(blob.tobytes())
            restore(saved)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            text = f"{self._folder}: damaged: the callbacks' item cannot be read"
            raise InputError(text) from error
        return saved

    def _stage(self, rounds: int, saved: dict[str, Any]) -> None:
        text, room = json.dumps(saved).encode(), ctypes.c_void_p()
        self._group._do(c.py_state_stage, self._handle, max(rounds - 1, 0), len(text), room)
        view(room.value, len(text), np.uint8)[:] = np.frombuffer(text, np.uint8)

    def commit_rounds(self, rounds: int, loss: float, saved: dict[str, Any]) -> None:
        """Commits so many rounds in all. A checkpoint that is due starts in the background."""
        self._stage(rounds, saved)
        new = rounds - c.state_step(self._handle)
        self._group._do(c.state_commit_steps, self._handle, new, loss)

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


class Checkpoints(RunFolder):
    """The folder of one engine that runs no callbacks itself. `callbacks` has what those of `train`
    have left there: the model's `attributes`, and the class that the run was `stopped_by`."""

    def __init__(
        self,
        engine: Engine,
        folder: Folder,
        settings: Settings,
        every: int = 0,
        seconds: float = 30,
    ) -> None:
        super().__init__(engine.group, [engine], folder, settings, every, seconds)
        self._engine = engine
        self.callbacks = self.read(lambda saved: engine.change(tuple(saved.pop("params").items())))

    def commit(self, callbacks: dict[str, Any]) -> None:
        engine = self._engine
        latest = engine.metrics()[1][-1]
        loss = latest[0] if len(latest) else math.nan
        self.commit_rounds(engine.rounds, loss, callbacks | {"params": engine.changes})
