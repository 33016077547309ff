"""Fine-tunes distilgpt2 on text files with one example a line, plain or gzipped.

The checksum that it prints is the same on any number of workers, and after any kill or stop.

covey run -n 3 --out run -- python finetune_gpt2.py shards/*.txt.gz
torchrun --nproc-per-node 3 --max-restarts 3 finetune_gpt2.py shards/*.txt.gz
"""

import argparse
import hashlib

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import covey
import covey.torch

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("shards", nargs="+")
parser.add_argument("--model", default="distilbert/distilgpt2", help="a name or a folder")
parser.add_argument("--epochs", type=int, default=1)
parser.add_argument("--batch", type=int, default=32, help="lines a step, of all workers")
parser.add_argument("--lanes", type=int, default=8, help="the most workers that can share a step")
parser.add_argument("--tokens", type=int, default=128, help="longer lines are cut to this")
parser.add_argument("--save", help="a folder for the trained model")
options = parser.parse_args()

group = covey.init()
tokenizer = AutoTokenizer.from_pretrained(options.model)
tokenizer.pad_token = tokenizer.eos_token
model = AutoModelForCausalLM.from_pretrained(options.model)
model.train()  # with dropout
optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5, fused=True)


def collate(lines: list[str]) -> dict[str, torch.Tensor]:
    ended = [line + tokenizer.eos_token for line in lines]
    batch = tokenizer(
        ended, padding=True, truncation=True, max_length=options.tokens, return_tensors="pt"
    )
    # The model's loss leaves out the tokens that are labelled -100.
    return {**batch, "labels": batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)}


stream = covey.Stream(options.shards, options.batch, lanes=options.lanes, collate=collate)
averager = covey.torch.Averager(model, stream)


def checksum() -> str:
    digest = hashlib.sha256()
    for parameter in model.parameters():
        digest.update(parameter.detach().numpy().data)
    return digest.hexdigest()[:16]


@covey.run
def train(state: covey.State) -> None:
    while stream.epoch < options.epochs:
        for step in stream.steps():
            optimizer.zero_grad()
            totals = torch.zeros(2)
            for batch in step:
                # The loss is a mean over the predicted tokens: all but each line's first.
                tokens = int(batch["attention_mask"][:, 1:].sum())
                step.weigh(tokens)
                loss = model(**batch).loss
                loss.backward()
                totals += torch.tensor([loss.item() * tokens, tokens])
            averager.average()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            group.allreduce(totals)
            mean_loss = totals[0] / totals[1]
            state.step += 1
            state.commit(mean_loss)
            if group.rank == 0:
                print(f"step {state.step} loss {mean_loss:.3f}", flush=True)
    if group.rank == 0:
        if options.save:
            model.save_pretrained(options.save)
            tokenizer.save_pretrained(options.save)
        print(f"checksum {checksum()}", flush=True)


train(covey.State(model=model, optimizer=optimizer, stream=stream, step=0))
