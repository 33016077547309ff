"""An elastic Horovod script, in which only the import has changed.

covey run -n 3 --out run -- python horovod_script.py
"""

import torch
from torch.utils.data import DataLoader, TensorDataset

import covey.horovod as hvd

BATCH, RATE = 16, 0.02

hvd.init()
torch.manual_seed(0)
inputs = torch.randn(2000, 8)
dataset = TensorDataset(inputs, inputs @ torch.arange(8.0)[:, None])
sampler = hvd.elastic.ElasticSampler(dataset)
loader = DataLoader(dataset, batch_size=BATCH, sampler=sampler)

model = torch.nn.Linear(8, 1)
optimizer = hvd.DistributedOptimizer(
    torch.optim.SGD(model.parameters(), lr=RATE * hvd.size()),
    named_parameters=model.named_parameters(),
    compression=hvd.Compression.fp16,
)


def scale_rate() -> None:
    for group in optimizer.param_groups:
        group["lr"] = RATE * hvd.size()


@hvd.elastic.run
def train(state: hvd.elastic.TorchState) -> None:
    while state.epoch < 3:
        for index, (x, y) in enumerate(loader):
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(model(x), y).backward()
            optimizer.step()
            sampler.record_batch(index, BATCH)
            if index % 5 == 4:
                state.commit()
        state.epoch += 1
        sampler.set_epoch(state.epoch)
        state.commit()


state = hvd.elastic.TorchState(model, optimizer, sampler=sampler, epoch=0)
state.register_reset_callbacks([scale_rate])
train(state)
error = hvd.allreduce(torch.nn.functional.mse_loss(model(inputs), dataset.tensors[1]).detach())
if hvd.rank() == 0:
    print(f"error {error:.6f}")
