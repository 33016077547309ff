"""FOLDER STEPS [FAILING]. Each worker notes its draws, from `random` with one seed for all and from
NumPy with one each. The failing worker raises an exception after the last step."""

import json
import random
import sys
from pathlib import Path

import numpy as np

import covey

folder, steps, failing = Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]
group = covey.init()
random.seed(0)
np.random.seed(group.rank)


@covey.run
def train(state):
    draws = {}
    while state.step < steps:
        state.step += 1
        draws[state.step] = [random.gauss(), np.random.normal()]
        state.own["table"][:, 5:] = group.rank * (state.step > 1)
        state.commit()
    (folder / f"draws-{group.rank}").write_text(json.dumps(draws))
    if str(group.rank) in failing:
        raise KeyError
    group.barrier()


own = {"table": np.zeros((512, 512)), "same": 1}
train(covey.State(step=0, own=own, words=set("abcdefgh"), best=float("nan")))
