"""Faults for the scripts that train with a framework.

A plan such as "kill:slice:7:0" makes worker 0 die once, at the place named "slice" in step 7. With
"stop" in place of "kill", it gets SIGTERM. "wait:7:3" holds the run at its commit number 7 until it
has 3 workers.
"""

import signal
import time

import covey


def follow(plans, folder, place, step):
    for verb, number in [("kill", signal.SIGKILL), ("stop", signal.SIGTERM)]:
        plan = f"{verb}:{place}:{step}:{covey.init().rank}"
        if plan in plans and not (folder / plan).exists():
            (folder / plan).touch()
            signal.raise_signal(number)


def hold_commits(plans):
    waits = dict(map(int, plan.split(":")[1:]) for plan in plans if plan.startswith("wait"))
    commit = covey.State.commit

    def held(state, loss=None):
        commit(state, loss)
        while covey.init().workers < waits.get(state.trainer.commits, 0):
            time.sleep(0.05)
            commit(state, loss)

    if waits:
        covey.State.commit = held
