"""Loggers, the progress bar and `ModelCheckpoint`, which write on worker 0 alone.

Any worker may become worker 0, and must then go on with the files of the one before.
"""

import csv
import os
from collections.abc import Mapping
from typing import Any

from covey.lightning._package import pl

# What `ModelCheckpoint.load_state_dict` leaves out.
_SAVERS = ["dirpath", "current_score", "_last_global_step_saved", "_last_checkpoint_saved"]
_SAVERS += ["_defer_save_until_validation"]


def set_rank(rank: int) -> None:
    pl.utilities.rank_zero_only.rank = rank


class _ContinuedCsv(pl.loggers.csv_logs.ExperimentWriter):  # type: ignore[misc]
    def _check_log_dir_exists(self) -> None:
        """Lightning's own deletes the file."""
        if self._fs.isfile(self.metrics_file_path):
            with self._fs.open(self.metrics_file_path, "r", newline="") as file:
                self.metrics_keys = next(csv.reader(file), [])


class Writers:
    def __init__(self, trainer: Any) -> None:
        self._trainer = trainer
        versioned = (pl.loggers.CSVLogger, pl.loggers.TensorBoardLogger)
        self._loggers = [one for one in trainer.loggers if isinstance(one, versioned)]
        self._savers = [
            one for one in trainer.callbacks if isinstance(one, pl.callbacks.ModelCheckpoint)
        ]
        self._is_writing = trainer.is_global_zero and not trainer.strategy._is_muted
        # The checkpoints that exist as of this step. A step that is taken again overwrites what it
        # wrote before, where Lightning would add "-v1" to the name.
        self._files = {
            os.path.join(one.dirpath, os.path.basename(path))
            for one in self._savers
            if one._fs.exists(one.dirpath)
            for path in one._fs.ls(one.dirpath, detail=False)
        }
        for saver in self._savers:
            self._follow(saver)

    def state_dict(self) -> dict[str, Any]:
        return {
            "versions": [one.version for one in self._loggers],
            "savers": [{name: getattr(one, name) for name in _SAVERS} for one in self._savers],
            "files": sorted(self._files),
        }

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        for logger, version in zip(self._loggers, saved["versions"], strict=False):
            logger._version = version
        for saver, values in zip(self._savers, saved["savers"], strict=False):
            vars(saver).update(values)
        self._files = set(saved["files"])

    def take_rank(self, has_begun: bool) -> bool:
        """After a sync. `has_begun` says whether the logs have the run's earlier steps. Returns
        whether this worker has just become the one that writes."""
        trainer, was_writing = self._trainer, self._is_writing
        self._is_writing, trainer.strategy._is_muted = trainer.is_global_zero, False
        set_rank(trainer.global_rank)
        bar = trainer.progress_bar_callback
        if bar and self._is_writing:
            bar.enable()
        elif bar:
            bar.disable()
        if not self._is_writing or was_writing:
            return False
        for logger in self._loggers if has_begun else []:
            if isinstance(logger, pl.loggers.CSVLogger):
                logger._experiment = _ContinuedCsv(logger.log_dir)
        if trainer.enable_autolog_hparams:
            pl.loggers.utilities._log_hyperparams(trainer)
        return True

    def close(self) -> None:
        for saver in self._savers:
            del saver.file_exists, saver._save_checkpoint, saver._remove_checkpoint

    def _follow(self, saver: Any) -> None:
        save, remove = saver._save_checkpoint, saver._remove_checkpoint

        def save_and_note(trainer: Any, path: str) -> None:
            save(trainer, path)
            self._files.add(path)

        def remove_and_note(trainer: Any, path: str) -> None:
            remove(trainer, path)
            self._files.discard(path)

        saver._save_checkpoint, saver._remove_checkpoint = save_and_note, remove_and_note
        saver.file_exists = lambda path, trainer: path in self._files
