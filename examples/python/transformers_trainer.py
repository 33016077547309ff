"""Fine-tunes distilgpt2 on a text file with one example a line, with Covey's Trainer.

The checksum that it prints is the same on any number of workers, and after any kill or stop.

covey run -n 3 --out run -- python transformers_trainer.py lines.txt
"""

import argparse
import hashlib
from pathlib import Path

from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    DataCollatorForLanguageModeling,
    TrainingArguments,
)

from covey.transformers import Trainer  # was: from transformers import Trainer

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("text", type=Path)
parser.add_argument("--model", default="distilbert/distilgpt2", help="a name or a folder")
parser.add_argument("--epochs", type=int, default=1)
parser.add_argument("--out", default="tuned", help="a folder for checkpoints and the model")
options = parser.parse_args()

tokenizer = AutoTokenizer.from_pretrained(options.model)
tokenizer.pad_token = tokenizer.eos_token
lines = [line for line in options.text.read_text().splitlines() if line.strip()]
model = AutoModelForCausalLM.from_pretrained(options.model)
trainer = Trainer(
    model=model,
    args=TrainingArguments(
        output_dir=options.out,
        num_train_epochs=options.epochs,
        per_device_train_batch_size=4,
        gradient_accumulation_steps=4,
        logging_steps=1,
    ),
    train_dataset=[tokenizer(line, truncation=True, max_length=128) for line in lines],
    data_collator=DataCollatorForLanguageModeling(tokenizer, mlm=False),
)
trainer.train()
trainer.save_model()
if trainer.is_world_process_zero():
    digest = hashlib.sha256()
    for parameter in model.parameters():
        digest.update(parameter.detach().cpu().numpy().data)
    print(f"checksum {digest.hexdigest()[:16]}")
