"""FOLDER. Worker 0 is killed in the midst of large calls. The run goes on until it has had three
workers again for some steps."""

import os
import signal
import sys
import threading
import time
from pathlib import Path

import torch

import covey.horovod as hvd

killed = Path(sys.argv[1], "killed")
hvd.init()
evens = hvd.add_process_set(range(0, hvd.size(), 2))


class Progress(hvd.elastic.ObjectState):
    """Saves its total itself."""

    def __init__(self):
        super().__init__(hvd.broadcast_object, hvd.rank, steps=0, healed=0, has_shrunk=False)
        self.total = self._total = 0

    def save(self):
        self._total = self.total
        super().save()

    def restore(self):
        self.total = self._total
        super().restore()

    def sync(self):
        self.total = hvd.broadcast_object(self.total)
        super().sync()


@hvd.elastic.run
def train(state):
    while state.healed < 5:
        assert state.total == state.steps
        if (state.steps, hvd.rank()) == (3, 0) and not killed.exists():
            killed.touch()
            threading.Timer(0.005, os.kill, [os.getpid(), signal.SIGKILL]).start()
        sets = [one for one in (evens, hvd.global_process_set) if one.included()]
        handles = [hvd.allreduce_async(torch.ones(500_000), process_set=one) for one in sets]
        state.total += int(min(hvd.synchronize(handle).min() for handle in handles))
        hvd.join()
        state.steps += 1
        state.has_shrunk |= hvd.size() < 3
        state.healed += state.has_shrunk and hvd.size() == 3
        state.commit()
        time.sleep(0.2 * (hvd.size() < 3))


train(Progress())
