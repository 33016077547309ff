"""On one worker, Covey's Trainer does what that of Transformers does."""

import pytest
import torch
import transformers
from transformers_train import collate, lines, tiny_model

import covey
from covey.transformers import Trainer

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
EVENTS = "train_begin epoch_begin step_begin substep_end pre_optimizer_step optimizer_step step_end"
EVENTS += " log evaluate save epoch_end train_end"


class Events(transformers.TrainerCallback):
    def __init__(self, failing_step=None):
        self.seen, self.failing_step = [], failing_step
        for name in EVENTS.split():
            setattr(
                self, f"on_{name}", lambda _, state, *__, name=name, **___: self.note(name, state)
            )

    def note(self, name, state):
        self.seen.append((name, state.global_step))
        if state.global_step == self.failing_step:
            raise KeyError


class Lines(torch.utils.data.IterableDataset):
    def __iter__(self):
        return iter(lines(40))


class Regression(torch.nn.Linear):
    """Its loss is a mean over samples, and it knows nothing of `num_items_in_batch`."""

    def forward(self, input_ids, attention_mask, labels):
        found = super().forward(input_ids[:, :2] / 75)
        return {"loss": (found - input_ids[:, 2:3] / 75).square().mean()}


def regression():
    torch.manual_seed(0)
    return Regression(2, 1)


def train(kind, folder, model=None, data=None, resume=None, events=None, settings=(), **options):
    usual = {"num_train_epochs": 2, "per_device_train_batch_size": 8, "logging_steps": 2}
    usual |= {"optim": "sgd", "learning_rate": 0.3, "eval_strategy": "epoch", "save_steps": 3}
    arguments = transformers.TrainingArguments(folder, disable_tqdm=True, **usual | options)
    given = (model or tiny_model(0), arguments, collate, data or lines(27), lines(5))
    trainer = kind(*given, callbacks=[events or Events()], **dict(settings))
    trainer.train(resume)
    return trainer


def weights(trainer):
    return torch.nn.utils.parameters_to_vector(trainer.model.parameters()).detach()


def log(trainer):
    is_timing = lambda name: name.endswith(("second", "runtime", "time", "flos"))  # noqa: E731
    return [{k: v for k, v in one.items() if not is_timing(k)} for one in trainer.state.log_history]


def events(trainer):
    return next(one.seen for one in trainer.callback_handler.callbacks if isinstance(one, Events))


CASES = {
    "plain": dict,
    "accumulation": lambda: {"gradient_accumulation_steps": 3, "per_device_train_batch_size": 4},
    "a limit of steps": lambda: {"max_steps": 5, "eval_on_start": True, "max_grad_norm": 0},
    "an iterable": lambda: {"data": Lines(), "max_steps": 4, "gradient_accumulation_steps": 2},
    "a mean over samples": lambda: {"model": regression()},
    "a mean over batches": lambda: {"model": regression(), "gradient_accumulation_steps": 2},
    "smoothing": lambda: {"label_smoothing_factor": 0.1, "dataloader_drop_last": True},
    "activation checkpoints": lambda: {"activation_checkpointing": True, "data_seed": 5},
}


@pytest.mark.parametrize("case", CASES)
def test_the_model_the_log_and_the_events_are_the_stock_trainers(tmp_path, case):
    stock = train(transformers.Trainer, tmp_path / "stock", **CASES[case]())
    own = train(Trainer, tmp_path / "own", settings={"slices": 6}, **CASES[case]())
    assert torch.allclose(weights(own), weights(stock), atol=1e-5)
    assert events(own) == events(stock)
    assert log(own) == [pytest.approx(entry, rel=1e-4) for entry in log(stock)]
    files = [sorted(p.relative_to(d) for p in d.rglob("*")) for d in tmp_path.iterdir()]
    assert files[0] == files[1]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return train(Trainer, tmp_path_factory.mktemp("whole"), tiny_model(0.1))


@pytest.mark.parametrize(("step", "commit_every"), [(1, 1), (4, 1), (6, 1), (8, 3)])
def test_a_run_resumes_from_its_latest_commit(tmp_path, whole, step, commit_every):
    settings = {"folder": tmp_path / "state", "commit_every": commit_every}
    with pytest.raises(KeyError):
        train(Trainer, tmp_path, tiny_model(0.1), events=Events(step), settings=settings)
    # As a kill leaves it.
    (tmp_path / "checkpoint-99").mkdir()
    resumed = train(Trainer, tmp_path, tiny_model(0.1), resume=True, settings=settings)
    assert torch.equal(weights(resumed), weights(whole)) and log(resumed) == log(whole)
    assert events(resumed)[0] == ("train_begin", (step - 1) // commit_every * commit_every)


def test_the_trainers_own_checkpoints_resume_exactly(tmp_path, whole):
    checkpoint = f"{whole.args.output_dir}/checkpoint-6"
    resumed = train(Trainer, tmp_path, tiny_model(0.1), resume=checkpoint)
    assert torch.equal(weights(resumed), weights(whole))
    assert events(resumed)[0] == ("train_begin", 6)


def test_what_cannot_work_is_refused(tmp_path):
    with pytest.raises(covey.UnsupportedError, match="auto_find_batch_size"):
        train(Trainer, tmp_path, auto_find_batch_size=True)
    with pytest.raises(covey.InputError, match="no checkpoint to resume from"):
        train(Trainer, tmp_path, resume=True)


def test_a_subclass_of_the_stock_trainer_takes_coveys_as_its_last_base(tmp_path, whole):
    class Stock(transformers.Trainer):
        def compute_loss(self, *arguments, **keywords):
            self.slices = getattr(self, "slices", 0) + 1
            return super().compute_loss(*arguments, **keywords)

    class Both(Stock, Trainer):
        pass

    both = train(Both, tmp_path, tiny_model(0.1))
    assert torch.equal(weights(both), weights(whole)) and both.slices == 2 * (4 + 1)
