"""MODULE FOLDER SEED ROUNDS. Each worker makes seeded random calls of Horovod's API, and writes
what came of them. It runs in Horovod's Python 3.9 too, so it draws its numbers with NumPy."""

import importlib
import inspect
import json
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from bench.peers import horovod_cases

Case = tuple[str, Callable[[], Any]]


def plain(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        dense = value.detach().to_dense() if value.is_sparse else value.detach()
        kind = f"{'sparse ' * value.is_sparse}{value.dtype}"
        return {"tensor": kind, "shape": list(value.shape), "values": dense.flatten().tolist()}
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return {type(value).__name__: [plain(item) for item in value]}
    return value


def outcome(hvd: Any, work: Callable[[], Any]) -> Any:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = {"result": plain(work())}
        except Exception as error:
            kinds = [hvd.HorovodInternalError, RuntimeError, ValueError, AssertionError]
            names = [kind.__name__ for kind in kinds if isinstance(error, kind)]
            return {"error": names, "text": repr(error)}
    # PyTorch's own depend on its version.
    texts = [str(one.message) for one in caught]
    return {**result, "warned": [word for word in horovod_cases.WARNINGS if word in str(texts)]}


def signatures(hvd: Any) -> Iterator[Case]:
    def of(function: Any) -> Any:
        found = inspect.signature(function).parameters.values()
        simple = (bool, int, float, str)
        return [[p.name, p.default if isinstance(p.default, simple) else None] for p in found]

    for name in horovod_cases.FUNCTIONS.split():
        yield f"signature of {name}", lambda name=name: of(eval(name, vars(hvd)))  # type: ignore[misc]


def main(module: str, folder: Path, seed: int, rounds: int) -> None:
    hvd: Any = importlib.import_module(module)
    torch.set_num_threads(1)
    static = hvd.ProcessSet([0])
    hvd.init(process_sets=[static])
    last = hvd.size() - 1
    sets = [hvd.global_process_set] * 2 + [static]
    sets += [hvd.add_process_set(ranks) for ranks in [range(1, last + 1), [0, last]][: last - 1]]
    cases = horovod_cases.Cases(hvd, sets)
    found = []
    for number, (label, work) in enumerate([*signatures(hvd), *cases.all(rounds)]):
        cases.draw.seed(f"{seed} {number}")
        cases.numbers.seed([seed, number])
        found.append([label, outcome(hvd, work), cases.take_notes()])
        # Horovod matches calls without a name by a count of all calls, which sets make unequal.
        if module == "horovod.torch":
            hvd.mpi_ops.mpi_lib.horovod_torch_reset()
        hvd.allreduce(torch.ones(1), name=f"after {number}")
    (folder / f"{hvd.rank()}.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), *map(int, sys.argv[3:]))
