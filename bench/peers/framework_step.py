"""Runs an example for Lightning or Transformers, and notes when its optimiser steps.

Its arguments are a folder, a way, the example and the example's own. The way "stock" takes Covey's
line out of the example, and "kill" ends worker 0 once, in its third step.
"""

import re
import signal
import sys
import time
from pathlib import Path

from torch.optim.optimizer import register_optimizer_step_post_hook

folder, way = Path(sys.argv[1]), sys.argv[2]
sys.argv = sys.argv[3:]
source = Path(sys.argv[0]).read_text()
if way == "stock":
    source = re.sub(r".*covey\.lightning.*", "", source)
    source = source.replace("from covey.transformers import", "from transformers import")
times: list[float] = []


def note_step(*_: object) -> None:
    times.append(time.perf_counter())
    if way == "kill" and len(times) == 3 and not (folder / "killed").exists():
        import covey

        if covey.init().rank == 0:
            (folder / "killed").touch()
            signal.raise_signal(signal.SIGKILL)


register_optimizer_step_post_hook(note_step)
exec(compile(source, sys.argv[0], "exec"), {"__name__": "__main__"})
if way != "kill":
    (folder / "times").write_text(" ".join(map(str, times)))
