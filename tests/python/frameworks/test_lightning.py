"""On one worker, Covey's strategy does what Lightning does alone."""

import csv

import lightning as L
import numpy as np
import pytest
import torch
import torchmetrics
from lightning.pytorch.callbacks import (
    GradientAccumulationScheduler,
    LearningRateMonitor,
    ModelCheckpoint,
    ModelSummary,
    StochasticWeightAveraging,
    WeightAveraging,
)
from lightning.pytorch.loggers import CSVLogger
from torch import nn
from torch.utils import data

import covey
from covey.lightning import Strategy

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
X = torch.randn(48, 4, generator=torch.Generator().manual_seed(0))
ROWS = data.TensorDataset(X, (X[:, 0] > 0).long())


class Module(L.LightningModule):
    def __init__(self, middle=None):
        super().__init__()
        torch.manual_seed(0)
        self.net = nn.Sequential(nn.Linear(4, 5), middle or nn.Tanh(), nn.Linear(5, 2))
        self.scores = torchmetrics.MetricCollection(
            {"hits": torchmetrics.Accuracy("binary"), "f1": torchmetrics.F1Score("binary")}
        )
        self.error, self.sizes = torchmetrics.MeanAbsoluteError(), []

    def loss(self, batch):
        x, y = batch["a"] if isinstance(batch, dict) else batch
        return nn.functional.cross_entropy(self.net(x), y), x, y

    def training_step(self, batch, batch_idx):
        loss, x, y = self.loss(batch)
        self.scores.update((x[:, 1] > 0).long(), y)
        self.log_dict(self.scores, on_step=False, on_epoch=True)
        self.error(x[:, 0], x[:, 1])
        self.log("error", self.error, on_step=True, on_epoch=True)
        self.log("loss", loss, on_step=True, on_epoch=True)
        self.log("most", x.max(), on_step=True, on_epoch=True, reduce_fx="max")
        self.sizes.append(len(x))
        return {"loss": loss, "labels": y}

    def validation_step(self, batch):
        self.log("val", self.loss(batch)[0])

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), lr=0.3, momentum=0.5)
        scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]


class Manual(Module):
    automatic_optimization = False

    def training_step(self, batch):
        self.optimizers().zero_grad()
        self.manual_backward(self.loss(batch)[0])
        self.optimizers().step()


class Searching(Module):
    def configure_optimizers(self):
        return torch.optim.LBFGS(self.parameters(), max_iter=2)


class Skipping(Module):
    def on_train_batch_start(self, batch, batch_idx):
        return -1 if batch_idx == 3 else None


class Endless(data.IterableDataset):
    def __iter__(self):
        return iter(ROWS[i] for i in range(len(ROWS)))


class Calls(L.Callback):
    def __init__(self):
        self.calls = []

    def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
        labels = outputs.get("labels", torch.zeros(0)).tolist()
        self.calls.append((trainer.current_epoch, batch_idx, trainer.global_step, labels))

    def on_validation_end(self, trainer, module):
        self.calls.append(("validation", trainer.global_step))


def fit(folder, strategy, module=None, loader=None, checkpoint=None, callbacks=(), **options):
    module = module or Module()
    options = {"max_epochs": 2, "accelerator": "cpu", "enable_progress_bar": False} | options
    trainer = L.Trainer(
        strategy=strategy,
        logger=CSVLogger(folder),
        log_every_n_steps=1,
        enable_model_summary=False,
        callbacks=[*callbacks, Calls(), LearningRateMonitor()],
        **options,
    )
    loaders = (data.DataLoader(ROWS, 8) if loader is None else loader, data.DataLoader(ROWS, 24))
    trainer.fit(module, *loaders, ckpt_path=checkpoint)
    return trainer


def weights(trainer):
    return nn.utils.parameters_to_vector(trainer.lightning_module.parameters()).detach()


def rows(trainer):
    with open(trainer.logger.log_dir + "/metrics.csv") as file:
        found = [{k: float(v) for k, v in row.items() if v} for row in csv.DictReader(file)]
    # All of a step's batches begin before the first of them ends.
    return sorted(found, key=lambda row: "lr-SGD" in row)


def calls(trainer):
    return next(one.calls for one in trainer.callbacks if isinstance(one, Calls))


CASES = {
    "plain": dict,
    "a short last batch": lambda: {"loader": data.DataLoader(ROWS, 11)},
    "accumulation": lambda: {"accumulate_grad_batches": 3, "gradient_clip_val": 0.1},
    "validation within a step": lambda: {"accumulate_grad_batches": 3, "val_check_interval": 2},
    "limits": lambda: {"limit_train_batches": 4, "max_steps": 7},
    "changing accumulation": lambda: {"callbacks": [GradientAccumulationScheduler({1: 2})]},
    "an iterable": lambda: {"loader": data.DataLoader(Endless(), 8)},
    "two loaders": lambda: {"loader": {"a": data.DataLoader(ROWS, 8), "b": [0, 1]}},
    "processes": lambda: {
        "loader": data.DataLoader(ROWS, 8, num_workers=1, persistent_workers=True)
    },
    "manual optimisation": lambda: {"module": Manual()},
    "LBFGS": lambda: {"module": Searching(), "max_epochs": 1, "limit_train_batches": 2},
    "a hook that ends the epoch": lambda: {"module": Skipping()},
    "reloading": lambda: {"reload_dataloaders_every_n_epochs": 1},
}


@pytest.mark.parametrize("case", CASES)
def test_the_model_the_log_and_the_hooks_are_lightnings(tmp_path, case):
    stock = fit(tmp_path, "auto", **CASES[case]())
    own = fit(tmp_path, Strategy(slices=6), **CASES[case]())
    assert torch.allclose(weights(own), weights(stock), atol=1e-4)
    assert calls(own) == calls(stock)
    assert rows(own) == [pytest.approx(row, abs=1e-4) for row in rows(stock)]
    saved = [one.checkpoint_callback.best_model_path.split("/")[-1] for one in (own, stock)]
    assert saved[0] == saved[1]


@pytest.mark.parametrize(
    ("batch", "slices", "accumulation", "sizes"),
    [
        (40, None, 1, [40, 8]),
        (40, 8, 1, [5] * 8 + [8]),
        (16, 32, 1, [1] * 48),
        (24, None, 2, [24, 24]),
        (24, 3, 2, [12] * 4),
    ],
)
def test_how_batches_are_cut(tmp_path, batch, slices, accumulation, sizes):
    given = {"loader": data.DataLoader(ROWS, batch), "accumulate_grad_batches": accumulation}
    trainer = fit(tmp_path, Strategy(slices=slices), max_epochs=1, **given)
    assert trainer.lightning_module.sizes == sizes


def test_by_default_a_loss_need_not_be_a_mean(tmp_path):
    class Weighted(Module):
        def loss(self, batch):
            x, y = batch
            return nn.functional.cross_entropy(self.net(x), y, torch.tensor([1.0, 9.0])), x, y

    own, stock = (fit(tmp_path, one, Weighted()) for one in (Strategy(), "auto"))
    assert torch.equal(weights(own), weights(stock))


def test_devices_count_as_accumulation(tmp_path):
    own = fit(tmp_path, Strategy(), devices=3)
    assert torch.allclose(weights(own), weights(fit(tmp_path, "auto", accumulate_grad_batches=3)))
    assert (own.global_step, own.world_size, own.accumulate_grad_batches) == (4, 1, 1)


def shuffled(kind):
    if kind == "weighted":
        return data.DataLoader(ROWS, 8, sampler=data.WeightedRandomSampler(range(48), 48))
    if kind == "distributed":
        return data.DataLoader(ROWS, 8, sampler=data.DistributedSampler(ROWS, 4, 1))
    generator = torch.Generator().manual_seed(1) if kind == "own generator" else None
    return data.DataLoader(ROWS, 8, shuffle=True, generator=generator)


class Failing(ModelSummary):
    def on_train_batch_end(self, trainer, *_):
        if trainer.global_step == 9:
            raise KeyError


@pytest.mark.parametrize("kind", ["global", "own generator", "weighted", "distributed"])
def test_a_run_resumes_inside_an_epoch_with_its_log(tmp_path, kind):
    def run(name, **options):
        strategy = Strategy(folder=tmp_path / name / "state")
        return fit(tmp_path / name, strategy, Module(nn.Dropout(0.3)), shuffled(kind), **options)

    whole = run("whole")
    with pytest.raises(KeyError):
        run("broken", callbacks=[Failing()])
    resumed = run("broken")
    assert torch.equal(weights(resumed), weights(whole))
    assert calls(resumed)[1][:3] == (1, 2, 9) and whole.global_step == 12
    assert [row for row in rows(resumed) if "lr-SGD" not in row] == [
        row for row in rows(whole) if "lr-SGD" not in row
    ]


class Changing(Module):
    """It draws its data anew, and changes a value of each kind."""

    def __init__(self):
        super().__init__()
        self.shift, self.hparams["scale"], self.validated = torch.zeros(4), 1.0, []

    def train_dataloader(self):
        return data.DataLoader(data.Subset(ROWS, torch.randperm(48).tolist()), 8)

    def on_train_epoch_start(self):
        self.noise = [np.random.rand()]
        self._drawn = torch.randn(4)

    def on_train_epoch_end(self):
        self.shift = self.shift + 0.1
        self.hparams.scale *= 0.5

    def on_validation_end(self):
        self.validated.append(self.global_step)

    def loss(self, batch):
        x = batch[0] * self.hparams.scale + self.shift + getattr(self, "_drawn", 0)
        return super().loss((x + len(self.sizes) / 100, batch[1]))


def test_what_hooks_change_and_draw_resumes(tmp_path):
    def run(name, *callbacks):
        module = Changing()
        trainer = L.Trainer(
            strategy=Strategy(folder=tmp_path / name),
            callbacks=list(callbacks),
            max_epochs=3,
            max_time={"days": 1},
            reload_dataloaders_every_n_epochs=1,
            default_root_dir=tmp_path,
            enable_progress_bar=False,
        )
        trainer.fit(module, val_dataloaders=data.DataLoader(ROWS, 48))
        return weights(trainer).tolist(), module.sizes, module.validated, module.noise

    with pytest.raises(KeyError):
        run("broken", Failing())
    assert run("broken") == run("whole")


def test_a_later_fit_in_the_same_folder_trains_its_own_model(tmp_path):
    first = fit(tmp_path, Strategy(folder=tmp_path))
    second = fit(tmp_path, Strategy(folder=tmp_path))
    assert calls(second) == calls(first)


def test_an_average_of_the_weights_resumes(tmp_path):
    with pytest.raises(KeyError):
        fit(tmp_path, Strategy(folder=tmp_path), callbacks=[WeightAveraging(), Failing()])
    resumed = fit(tmp_path, Strategy(folder=tmp_path), callbacks=[WeightAveraging()])
    stock = fit(tmp_path, "auto", callbacks=[WeightAveraging()])
    assert torch.allclose(weights(resumed), weights(stock), atol=1e-5)


def test_the_tuner_finds_the_same_rate(tmp_path):
    def found(strategy):
        module = Module()
        module.lr = 0.3
        trainer = L.Trainer(strategy=strategy, default_root_dir=tmp_path, enable_progress_bar=False)
        finder = L.pytorch.tuner.Tuner(trainer).lr_find(
            module, data.DataLoader(ROWS, 8), num_training=15
        )
        return finder.results["loss"]

    assert found(Strategy()) == pytest.approx(found("auto"), rel=1e-3)


def test_a_resume_with_other_batches_or_slices_is_refused(tmp_path):
    with pytest.raises(KeyError):
        fit(tmp_path, Strategy(folder=tmp_path), callbacks=[Failing()])
    with pytest.raises(covey.MismatchError, match="slices was None and is now 2"):
        fit(tmp_path, Strategy(folder=tmp_path, slices=2))
    with pytest.raises(covey.ArgumentError, match="batch 2 of epoch 1, and the loader gave other"):
        fit(tmp_path, Strategy(folder=tmp_path), loader=data.DataLoader(ROWS, 6))


def test_a_resume_with_other_samples_from_an_iterable_is_refused(tmp_path):
    before, now = (data.DataLoader(Endless(), size) for size in [8, 6])
    with pytest.raises(KeyError):
        fit(tmp_path, Strategy(folder=tmp_path), loader=before, callbacks=[Failing()])
    with pytest.raises(covey.ArgumentError, match="and the loader gave other"):
        fit(tmp_path, Strategy(folder=tmp_path), loader=now)


@pytest.mark.parametrize(
    ("saving", "options"),
    [
        ({}, {}),
        ({"every_n_train_steps": 4}, {}),
        ({"every_n_train_steps": 6}, {}),
        ({}, {"val_check_interval": 2}),
        ({"every_n_train_steps": 2}, {"accumulate_grad_batches": 2}),
    ],
)
def test_lightnings_own_checkpoints_resume_exactly(tmp_path, saving, options):
    def run(**more):
        return fit(tmp_path, Strategy(), Module(nn.Dropout(0.3)), shuffled(""), **options, **more)

    whole = run(callbacks=[ModelCheckpoint(tmp_path / "saved", save_top_k=-1, **saving)])
    first = sorted((tmp_path / "saved").iterdir())[0]
    assert torch.equal(weights(run(checkpoint=first)), weights(whole))


def test_other_stages_and_a_second_fit_work(tmp_path):
    trainer = fit(tmp_path, Strategy(folder=tmp_path / "state"), precision="bf16-mixed")
    module, loader = trainer.lightning_module, data.DataLoader(ROWS, 24)
    kept = float(trainer.callback_metrics["val"])
    assert trainer.validate(module, loader, ckpt_path="best", verbose=False) == [{"val": kept}]
    module.predict_step = lambda batch: batch[1]
    assert torch.equal(torch.cat(trainer.predict(module, loader)), ROWS.tensors[1])
    trainer.fit_loop.max_epochs = 3
    trainer.fit(module, loader, loader)
    assert trainer.current_epoch == 3 and trainer.global_step > 12


def test_what_cannot_be_sliced_is_refused(tmp_path):
    class Twice(Module):
        def optimizer_step(self, epoch, batch_idx, optimizer, closure):
            closure()
            optimizer.step(closure)

    class Iterating(Module):
        def training_step(self, dataloader_iter):
            pass

    with pytest.raises(covey.UnsupportedError, match="closure twice"):
        fit(tmp_path, Strategy(), Twice())
    with pytest.raises(covey.UnsupportedError, match="dataloader_iter"):
        fit(tmp_path, Strategy(), Iterating())
    with pytest.raises(covey.UnsupportedError, match="use the callback WeightAveraging"):
        fit(tmp_path, Strategy(), callbacks=[StochasticWeightAveraging(0.1)])
    with pytest.raises(covey.ArgumentError, match="slices"):
        Strategy(slices=0)
