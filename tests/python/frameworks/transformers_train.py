"""Trains a tiny GPT-2 with dropout, and writes what it ended with as JSON.

Its arguments are a folder and the plans of fault_plans.py. An epoch has 5 steps.
"""

import hashlib
import json
import sys
from pathlib import Path

import fault_plans
import torch
import transformers

from covey.transformers import Trainer

SAMPLES, EPOCHS = 75, 3


def lines(count):
    """The first token is a line's number."""
    draws = torch.Generator().manual_seed(count)
    lengths = torch.randint(2, 9, [count], generator=draws).tolist()
    return [
        [i, *torch.randint(SAMPLES, [n], generator=draws).tolist()] for i, n in enumerate(lengths)
    ]


def collate(found):
    rows = list(map(torch.tensor, found))
    labels = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-100)
    return {"input_ids": labels.clamp(min=0), "attention_mask": labels >= 0, "labels": labels}


def tiny_model(dropout):
    torch.manual_seed(0)
    rates = dict.fromkeys(["resid_pdrop", "embd_pdrop", "attn_pdrop"], dropout)
    sizes = {"vocab_size": SAMPLES, "n_positions": 9, "n_embd": 8, "n_layer": 1, "n_head": 2}
    config = transformers.GPT2Config(**sizes, **rates, bos_token_id=0, eos_token_id=0)
    model = transformers.GPT2LMHeadModel(config)
    model.loss_type = "ForCausalLM"
    return model


def main(folder, plans):
    fault_plans.hold_commits(plans)
    model = tiny_model(0.1)
    model.register_buffer("seen", torch.zeros(SAMPLES, dtype=torch.int64))

    def before_forward(_, __, given):
        if model.training:
            model.seen[given["input_ids"][:, 0]] += 1
        place = "slice" if model.training else "validation"
        fault_plans.follow(plans, folder, place, trainer.state.global_step)

    class Saving(transformers.ProgressCallback):
        def on_save(self, args, state, control, **_):
            fault_plans.follow(plans, folder, "saving", state.global_step)

    model.register_forward_pre_hook(before_forward, with_kwargs=True)
    arguments = transformers.TrainingArguments(
        folder / "out",
        use_cpu=True,
        num_train_epochs=EPOCHS,
        per_device_train_batch_size=4,
        gradient_accumulation_steps=4,
        learning_rate=0.01,
        warmup_steps=2,
        logging_steps=2,
        eval_strategy="epoch",
        save_strategy="epoch",
        save_total_limit=2,
        load_best_model_at_end=True,
        include_num_input_tokens_seen="non_padding",
    )
    callbacks = [transformers.EarlyStoppingCallback(5), Saving()]
    trainer = Trainer(model, arguments, collate, lines(SAMPLES), lines(10), callbacks=callbacks)
    seen = []
    trainer._load_best_model = lambda load=trainer._load_best_model: (
        seen.extend(model.seen.tolist()),
        load(),
    )
    trainer.train()
    fault_plans.follow(plans, folder, "end", 0)
    trainer.save_model(folder / "model")
    if trainer.is_world_process_zero():
        names = ["step", "loss", "grad_norm", "eval_loss", "train_loss", "num_input_tokens_seen"]
        data = (folder / "model" / "model.safetensors").read_bytes()
        result = {
            "checksum": hashlib.sha256(data).hexdigest(),
            "seen": seen,
            "best": Path(trainer.state.best_model_checkpoint).name,
            "log": [[entry.get(name) for name in names] for entry in trainer.state.log_history],
        }
        (folder / "result.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
