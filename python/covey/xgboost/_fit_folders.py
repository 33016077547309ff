"""Gives each of a program's many fits a folder of its own, and the same one after a restart.

A search runs its fits in any order and in several processes, so a count would not do. A folder is
named by a key: all that is known to shape the trees. Fits with one key may still be different
variants, by the order of their rows or by callbacks that set no parameter."""

import contextlib
import fcntl
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
from xgboost.callback import EarlyStopping

from covey._group import Group
from covey._state import _may_restart, _torchruns_folder
from covey.xgboost._callbacks import Watching
from covey.xgboost._checkpoints import Folder, check_folder
from covey.xgboost._digest import Digest
from covey.xgboost._learner import Learner
from covey.xgboost._params import Settings, shaping_settings

_CLAIM = "claim"
_finished_here: set[Path] = set()


def shared_folder(given: Folder) -> Folder:
    """The launcher's is the default."""
    if given is not None:
        return given
    return os.environ.get("COVEY_RUN_FOLDER", _torchruns_folder() if _may_restart() else None)


def fingerprints(
    learners: list[Learner], watching: Watching, rounds: int, settings: Settings
) -> tuple[str, str]:
    """The key and the variant. A callback that only watches is no part of the key, since it often
    holds something that changes with each start, such as the time."""
    callbacks = watching._replace(verbose_eval=False).all(rank=0)
    stoppers = [one for one in callbacks if isinstance(one, EarlyStopping)]
    digests = [Digest(one) for one in callbacks if type(one) is not EarlyStopping]
    tasks = [learner.task for learner in learners]
    key = [
        rounds,
        settings,
        [(shaping_settings(task.start.settings), task.objective, task.metric) for task in tasks],
        [digest.text for digest in digests if "set_param" in digest.names],
        [(s.rounds, s.data, s.metric_name, s.maximize, s._min_delta) for s in stoppers],
    ]
    variant = [[digest.text for digest in digests], [learner.order() for learner in learners]]
    return Digest(key).text, Digest(variant).text


def _lock(folder: Path) -> IO[str] | None:
    """None if another fit is running there. The lock ends with its process."""
    folder.mkdir(parents=True, exist_ok=True)
    claim = (folder / _CLAIM).open("a+", errors="replace")
    try:
        fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        claim.close()
        return None
    claim.seek(0)
    return claim


def _write(claim: IO[str], text: str) -> None:
    claim.truncate(0)
    claim.write(text + "\n")
    claim.flush()


def _choose(stem: Path, variant: str) -> tuple[int, IO[str]]:
    """The first choice is this variant's own folder. The second is one whose fit never finished,
    and the last a new one. None is taken that this process has finished a fit in."""
    for must_match in [True, False]:
        for number in itertools.count(1):
            folder = Path(f"{stem}-{number}")
            if must_match and not folder.exists():
                break
            if folder in _finished_here or not (claim := _lock(folder)):
                continue
            words = claim.read().split()
            if variant in words if must_match else "finished" not in words:
                if not must_match:
                    _write(claim, variant)
                return number, claim
            claim.close()
    raise AssertionError("the count has no end")


@contextlib.contextmanager
def claim_folder(
    group: Group, shared: str | os.PathLike[str], kind: str, key: str, variant: str
) -> Iterator[Path]:
    """Collective: worker 0 chooses the folder, and holds it while the fit runs."""
    check_folder(shared)
    root = Path(shared).resolve()
    with contextlib.ExitStack() as held:
        number, claim = 0, None
        if group.rank == 0:
            number, claim = _choose(root / f"{kind}-{key}", variant)
            held.enter_context(claim)
        chosen = group.broadcast(np.array([int(key, 16), number], np.uint64)).tolist()
        folder = root / f"{kind}-{chosen[0]:016x}-{chosen[1]}"
        yield folder
        _finished_here.add(folder)
        if claim:
            _write(claim, f"{variant} finished")
