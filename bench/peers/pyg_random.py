"""compare_pyg.py's seeded random calls. Each case raises an AssertionError at a difference."""

import json
import random
import sys
import warnings
from collections.abc import Callable
from typing import Any

import torch
import torch_geometric.typing

from bench.peers import pyg_random_loaders as loaders
from bench.peers import pyg_random_operations as operations

Case = Callable[[random.Random], None]
# With the share of the calls that each gets.
CASES: dict[str, tuple[Case, float]] = {
    "NeighborLoader": (loaders.node_loader, 1),
    "LinkNeighborLoader": (loaders.link_loader, 1),
    "the loaders, for the frequencies of their draws": (loaders.frequencies, 0.05),
    "dist_neighbor_sample": (operations.one_hop, 1),
    "merge_sampler_outputs": (operations.merge, 1),
    "relabel_neighborhood": (operations.relabel, 1),
    "hetero_relabel_neighborhood": (operations.typed_relabel, 1),
}


def run(case: Case, seeds: range) -> tuple[int, list[str]]:
    """How many calls were compared, and the differences."""
    compared, faults = len(seeds), []
    for seed in seeds:
        torch.manual_seed(seed)
        try:
            case(random.Random(seed))
        except Exception as error:
            # pyg-lib fails to draw with replacement where all of a node's neighbours are too late.
            if str(error) == "Randint engine illegal range":
                compared -= 1
            else:
                faults.append(f"seed {seed}: {type(error).__name__}: {error}")
    return compared, faults


def _stable(sort: Any) -> Any:
    return lambda self, dim=-1, **more: sort(self, dim=dim, **more | {"stable": True})


def sort_stably() -> None:
    """PyG's sorts leave the order of a node's neighbours, and of equal times, open."""
    torch_geometric.typing.WITH_INDEX_SORT = False
    for name in ["sort", "argsort"]:
        setattr(torch.Tensor, name, _stable(getattr(torch, name)))


def main(calls: int, first: int) -> None:
    warnings.simplefilter("ignore")
    sort_stably()
    results = [
        (name, *run(case, range(first, first + int(calls * share))))
        for name, (case, share) in CASES.items()
    ]
    print(json.dumps(results))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
