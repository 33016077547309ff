"""The Trainer."""

import os
from typing import Any

import transformers

from covey._errors import UnsupportedError
from covey._frameworks.settings import Settings
from covey._native import c
from covey.transformers._process import unlaunched
from covey.transformers._training import Training

_REFUSED = {
    "deepspeed": "part of the model would be lost with a worker",
    "fsdp": "part of the model would be lost with a worker",
    "auto_find_batch_size": "the workers might find different sizes",
    "enable_jit_checkpoint": "Covey saves the run on SIGTERM itself",
}


class Trainer(transformers.Trainer):
    """`transformers.Trainer`, made elastic, with the same bits on any number of workers.

    The script sees one process. A step has `gradient_accumulation_steps` batches of
    `per_device_train_batch_size`, and the workers share its slices. Each batch is a slice, unless
    `slices` asks for more of them a step. `threads` are PyTorch's in each worker, 1 by default.

    The state is committed every `commit_every` steps. Its checkpoints go to `folder`, which is the
    launcher's by default.
    """

    def __init__(
        self,
        *arguments: Any,
        slices: int | None = None,
        threads: int | None = None,
        commit_every: int = 1,
        folder: str | os.PathLike[str] | None = None,
        **keywords: Any,
    ) -> None:
        self._settings = Settings(slices, threads, commit_every, folder)
        self._resume: Any = None
        super().__init__(*arguments, **keywords)

    def create_accelerator_and_postprocess(self) -> None:
        for name, cause in _REFUSED.items():
            if getattr(self.args, name):
                raise UnsupportedError(f"leave {name} out of the TrainingArguments: {cause}")
        if self.args.world_size > 1:
            raise UnsupportedError(
                "the TrainingArguments have formed a process group of their own; import "
                "covey.transformers before making them"
            )
        with unlaunched():
            super().create_accelerator_and_postprocess()

    def train(self, resume_from_checkpoint: Any = None, *arguments: Any, **keywords: Any) -> Any:
        """`resume_from_checkpoint` starts a new run from a checkpoint of the Trainer's own. A run
        that has begun goes on from its latest commit."""
        self._resume = resume_from_checkpoint
        return super().train(None, *arguments, **keywords)

    def _prepare_inputs(self, inputs: Any) -> Any:
        """Every batch passes here, so a long evaluation does not look like a hang."""
        c.py_report_progress()
        return super()._prepare_inputs(inputs)

    def _inner_training_loop(self, *_: Any, **given: Any) -> Any:
        self.accelerator.free_memory()
        return Training(self, self._resume, given["trial"], given["ignore_keys_for_eval"]).run()

    def _save_checkpoint(self, *arguments: Any, **keywords: Any) -> None:
        if self.args.should_save:
            super()._save_checkpoint(*arguments, **keywords)
        else:
            self.store_flos()
