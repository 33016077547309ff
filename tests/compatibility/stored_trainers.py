"""A Lightning and a Transformers run of two epochs, which are stored in the middle of the first.

A step has two slices. Each run returns the losses of those that it has trained, and its log.
"""

import contextlib
import shutil
import tempfile

import lightning as L
import numpy as np
import torch
import torchmetrics
import transformers
from stored_data import NODES
from stored_states import FEATURES, LABELS, linear, loss_of

import covey.lightning
import covey.transformers

STORED_STEPS = 3  # of 5 in an epoch


class Interrupt(Exception):
    pass


def with_lightning(folder, stop=None):
    net, optimizer = linear()
    losses, logged = [], []

    class Module(L.LightningModule):
        def __init__(self):
            super().__init__()
            self.net, self.error, self.seen = net, torchmetrics.MeanAbsoluteError(), []

        def training_step(self, ids):
            if self.global_step == stop:
                raise Interrupt
            loss = loss_of(net, ids)
            self.error(net(FEATURES[ids])[:, 0], LABELS[ids])
            self.log("error", self.error, on_epoch=True)
            self.log("loss", loss, on_epoch=True, batch_size=len(ids))
            self.seen.append(loss.item())
            losses.append(loss.item())
            return loss

        def on_train_epoch_end(self):
            means = [self.trainer.callback_metrics[name] for name in ["error_epoch", "loss_epoch"]]
            logged.extend([*map(float, means), sum(self.seen)])

        def configure_optimizers(self):
            schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
            return [optimizer], [{"scheduler": schedule, "interval": "step"}]

    trainer = L.Trainer(
        strategy=covey.lightning.Strategy(slices=2, folder=folder),
        accelerator="cpu",
        max_epochs=2,
        callbacks=[L.pytorch.callbacks.EarlyStopping("loss_epoch")],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(Module(), torch.utils.data.DataLoader(range(NODES), 8, shuffle=True))
    return losses, logged


def with_transformers(folder, stop=None):
    net, optimizer = linear()
    losses = []

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.net = net

        def forward(self, ids):
            if trainer.state.global_step == stop:
                raise Interrupt
            loss = loss_of(net, ids)
            losses.append(loss.item())
            return {"loss": loss}

    with tempfile.TemporaryDirectory() as output:
        arguments = transformers.TrainingArguments(
            output,
            use_cpu=True,
            num_train_epochs=2,
            per_device_train_batch_size=4,
            gradient_accumulation_steps=2,
            logging_steps=2,
            save_strategy="no",
            disable_tqdm=True,
        )
        trainer = covey.transformers.Trainer(
            Model(),
            arguments,
            lambda ids: {"ids": torch.tensor(ids)},
            range(NODES),
            optimizers=(optimizer, None),
            folder=folder,
        )
        trainer.train()
    return losses, [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


TRAINERS = {"lightning": with_lightning, "transformers": with_transformers}


def store_trainers(folder, work):
    for name, program in TRAINERS.items():
        with contextlib.suppress(Interrupt):
            program(folder / name, STORED_STEPS)
        copy = shutil.copytree(folder / name, work / name)
        np.savetxt(folder / f"{name}-losses.txt", np.concatenate(program(copy)), "%.9g")
