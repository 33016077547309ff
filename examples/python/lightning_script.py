"""An ordinary Lightning script, with Covey's strategy.

The checksum that it prints is the same on any number of workers, and after any kill or stop.

covey run -n 3 --out run -- python lightning_script.py
"""

import argparse
import hashlib
from typing import Any

import lightning as L
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import covey.lightning


class Classifier(L.LightningModule):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *[nn.Conv2d(1, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU()],
            *[nn.Conv2d(32, 64, 3, padding=1), nn.BatchNorm2d(64), nn.ReLU(), nn.MaxPool2d(2)],
            *[nn.Conv2d(64, 64, 3, padding=1), nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten()],
            *[nn.Dropout(0.1), nn.Linear(64, 2)],
        )

    def training_step(self, batch: Any) -> torch.Tensor:
        pictures, labels = batch
        loss = nn.functional.cross_entropy(self.layers(pictures), labels)
        self.log("loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch: Any) -> None:
        pictures, labels = batch
        self.log("accuracy", (self.layers(pictures).argmax(1) == labels).float().mean())

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), lr=0.003)


def bars(count: int) -> TensorDataset:
    """Noisy pictures, each with a bar that lies or stands."""
    labels, places = torch.randint(2, [count]), torch.randint(28, [count])
    pictures = torch.randn(count, 1, 28, 28)
    pictures[torch.arange(count), 0, places] += 3
    return TensorDataset(torch.where(labels.view(-1, 1, 1, 1) > 0, pictures, pictures.mT), labels)


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--epochs", type=int, default=3)
options = parser.parse_args()

L.seed_everything(0)
model = Classifier()
trainer = L.Trainer(
    strategy=covey.lightning.Strategy(),  # the one line that is Covey's
    max_epochs=options.epochs,
    accumulate_grad_batches=4,
    log_every_n_steps=4,
)
trainer.fit(model, DataLoader(bars(2048), 32, shuffle=True), DataLoader(bars(256), 64))
if trainer.is_global_zero:
    data = b"".join(one.cpu().numpy().tobytes() for one in model.state_dict().values())
    print(f"accuracy {trainer.callback_metrics['accuracy']:.3f}")
    print(f"checksum {hashlib.sha256(data).hexdigest()[:16]}")
