"""FOLDER STEPS. Commits without PyTorch, and says when it has begun."""

import sys
import time

import numpy as np

import covey


@covey.run
def train(state):
    print("from", state.step, flush=True)
    while state.step < int(sys.argv[2]):
        state.step += 1
        state.total += covey.init().allreduce(np.ones(1))
        state.commit()
        if state.step == 5:
            print("going", flush=True)
        time.sleep(0.002)


train(covey.State(folder=sys.argv[1], step=0, total=np.zeros(1)))
assert "torch" not in sys.modules
