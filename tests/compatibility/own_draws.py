"""own_draws.py STEPS prints what all workers draw. Only NumPy's generator is equal on all."""

import random
import sys

import numpy as np

import covey


@covey.run
def draw(state):
    for _ in range(int(sys.argv[1])):
        draws = group.allgather(np.array([random.random(), np.random.random()]))
        state.commit()
        if group.rank == 0:
            print(*draws.flat)


group = covey.init()
random.seed(group.rank), np.random.seed(1)
draw(covey.State())
