"""Fits a module that draws, logs, measures and thaws, and writes what it ended with as JSON.

Its arguments are a folder and the plans of fault_plans.py. An epoch has 5 steps.
"""

import csv
import hashlib
import json
import random
import sys
from pathlib import Path

import fault_plans
import lightning as L
import torch
import torchmetrics
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from torch import nn
from torch.utils.data import DataLoader

import covey

SAMPLES, EPOCHS = 75, 4


class Noisy:
    def __init__(self, count):
        self.x = torch.randn(count, 6, generator=torch.Generator().manual_seed(count))

    def __len__(self):
        return len(self.x)

    def __getitem__(self, i):
        return self.x[i] + 0.1 * torch.randn(6) * random.random(), int(self.x[i, 0] > 0), i


class Module(L.LightningModule):
    def __init__(self, follow):
        super().__init__()
        self.follow, self.losses, self.means, self.scale = follow, [], [], 1.0
        self.body = nn.Sequential(nn.Linear(6, 8), nn.LayerNorm(8), nn.Dropout(0.2))
        self.body.requires_grad_(False)
        self.head = nn.Linear(8, 2)
        self.accuracy = torchmetrics.Accuracy("multiclass", num_classes=2)
        self.register_buffer("seen", torch.zeros(SAMPLES, dtype=torch.int64))

    def training_step(self, batch):
        x, y, ids = batch
        self.seen[ids] += 1
        scores = self.head(self.body(x))
        loss = nn.functional.cross_entropy(scores * self.scale, y)
        self.accuracy(scores, y)
        self.log("accuracy", self.accuracy, on_step=True, on_epoch=True)
        self.log("loss", loss, on_step=True, on_epoch=True, sync_dist=True, prog_bar=True)
        self.log("samples", float(len(x)), on_step=False, on_epoch=True, reduce_fx="sum")
        self.losses.append(loss)
        self.follow("slice", self.global_step)
        return loss

    def validation_step(self, batch):
        self.log("val", nn.functional.cross_entropy(self.head(self.body(batch[0])), batch[1]))
        self.follow("validation", self.global_step)

    def on_train_epoch_start(self):
        self.scale *= 0.9
        if self.current_epoch == 1:
            self.body.requires_grad_(True)
            self.trainer.optimizers[0].add_param_group({"params": self.body.parameters()})

    def on_train_epoch_end(self):
        self.log("listed", torch.stack(self.losses).mean())
        self.means.append(float(torch.stack(self.losses).mean()))
        self.losses.clear()

    def on_save_checkpoint(self, checkpoint):
        self.follow("saving", self.global_step)

    def configure_optimizers(self):
        optimizer = torch.optim.Adam(self.head.parameters(), lr=0.05)
        falling = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=0, threshold=0.3)
        schedule = {"scheduler": falling, "monitor": "loss_epoch"}
        return {"optimizer": optimizer, "lr_scheduler": schedule}


class Counter(L.Callback):
    samples = loss = 0

    def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
        self.samples += len(batch[0])
        self.loss += float(outputs["loss"])

    def state_dict(self):
        return {"samples": self.samples, "loss": self.loss}

    def load_state_dict(self, state_dict):
        vars(self).update(state_dict)


def main(folder, plans):
    fault_plans.hold_commits(plans)
    L.seed_everything(0)
    module = Module(lambda place, step: fault_plans.follow(plans, folder, place, step))
    saver, counter = ModelCheckpoint(monitor="val", save_top_k=2, save_last=True), Counter()
    trainer = L.Trainer(
        strategy=covey.lightning.Strategy(slices=4),
        accelerator="cpu",
        max_epochs=EPOCHS,
        accumulate_grad_batches=2,
        gradient_clip_val=1,
        log_every_n_steps=1,
        logger=CSVLogger(folder, version="fixed"),
        max_time={"days": 1},
        callbacks=[saver, counter, EarlyStopping("val", patience=9)],
    )
    trainer.validate(module, DataLoader(Noisy(20), 8), verbose=False)
    trainer.fit(module, DataLoader(Noisy(SAMPLES), 8, shuffle=True), DataLoader(Noisy(20), 8))
    fault_plans.follow(plans, folder, "end", 0)
    if trainer.is_global_zero:
        data = b"".join(one.numpy().tobytes() for one in module.state_dict().values())
        rows = csv.DictReader(Path(trainer.logger.log_dir, "metrics.csv").read_text().splitlines())
        result = {
            "checksum": hashlib.sha256(data).hexdigest(),
            "seen": module.seen.tolist(),
            "means": module.means,
            "logged_steps": sorted({int(row["step"]) for row in rows if row["loss_step"]}),
            "counter": counter.state_dict(),
            "best": Path(saver.best_model_path).name,
            "metrics": {name: float(value) for name, value in trainer.callback_metrics.items()},
        }
        (folder / "result.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
