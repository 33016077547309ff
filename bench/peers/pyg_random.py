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


def faults_of(case: Case, seeds: range) -> list[str]:
    faults = []
    for seed in seeds:
        torch.manual_seed(seed)
        try:
            case(random.Random(seed))
        except Exception as error:
            faults.append(f"seed {seed}: {type(error).__name__}: {error}")
    return faults


def sort_stably() -> None:
    """PyG's sorts leave the order of a node's neighbours, and of equal times, open."""
    torch_geometric.typing.WITH_INDEX_SORT = False
    for name in ["sort", "argsort"]:

        def stably(
            self: Any, dim: int = -1, *, sort: Any = getattr(torch, name), **more: Any
        ) -> Any:
            return sort(self, dim=dim, **more | {"stable": True})

        setattr(torch.Tensor, name, stably)


def main(calls: int, first: int) -> None:
    warnings.simplefilter("ignore")
    sort_stably()
    seeds = {name: range(first, first + int(calls * share)) for name, (_, share) in CASES.items()}
    print(
        json.dumps(
            [(name, len(own), faults_of(CASES[name][0], own)) for name, own in seeds.items()]
        )
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
