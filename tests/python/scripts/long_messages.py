"""Spends its time on long messages, until it is stopped. Usage: long_messages.py covey|torch"""

import sys

import torch
import torch.distributed as dist

import covey

group = covey.init()
values = torch.zeros(2**25)


@covey.run
def train(state):
    while True:
        for root in [0, -1] * 2:
            if sys.argv[1] == "covey":
                group.broadcast(values.numpy(), root=root % group.workers)
            else:
                dist.broadcast(values, root % group.workers)
        state.commit()


train(covey.State(checkpoint_seconds=1e6))
