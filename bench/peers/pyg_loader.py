"""loader.py's two sides, in one process."""

import itertools
import json
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch_geometric
from torch_geometric.data import Data

import covey
import covey.pyg
from bench.support.stored_graph import StoredGraph
from bench.support.timing import FANOUTS

WARM_UP, BATCHES, TURNS = 6, 30, 5


def whole_graph(folder: Path) -> Any:
    graph = StoredGraph(folder)
    lists = graph.lists()
    targets = np.repeat(np.arange(len(lists["offsets"]) - 1), np.diff(lists["offsets"]))
    return Data(
        x=torch.from_numpy(graph.node_array("features")).clone(),
        y=torch.from_numpy(graph.node_array("labels")).long(),
        edge_index=torch.from_numpy(np.stack([lists["neighbors"], targets])),
    )


def rate(loader: Any) -> float:
    """Starting a loader's processes is not counted."""
    batches = iter(loader)
    for batch in itertools.islice(batches, WARM_UP):
        assert batch.x.shape == (len(batch.y), 100)
        assert 330_000 < batch.edge_index.shape[1] == len(batch.e_id) < 420_000
    began = time.perf_counter()
    return sum(1 for _ in itertools.islice(batches, BATCHES)) / (time.perf_counter() - began)


def main(folder: Path, cores: int) -> None:
    assert torch_geometric.typing.WITH_PYG_LIB
    covey.init(threads=cores)
    data = whole_graph(folder)
    options: dict[str, Any] = {"batch_size": 1024, "shuffle": True}

    def theirs(workers: int, **more: Any) -> Any:
        return torch_geometric.loader.NeighborLoader(
            data, FANOUTS, is_sorted=True, num_workers=workers, **options, **more
        )

    loaders = {"PyG": theirs(0)}
    if cores > 1:
        for workers, inside in itertools.product(sorted({cores - 1, cores}), [True, False]):
            name = f"PyG, `num_workers={workers}, filter_per_worker={inside}`"
            loaders[name] = theirs(workers, filter_per_worker=inside)
    for name, source in [("`Data`", data), ("stored graph", covey.Graph(folder))]:
        loaders[f"Covey, {name}"] = covey.pyg.NeighborLoader(source, FANOUTS, **options)
    turns = [{name: rate(loader) for name, loader in loaders.items()} for _ in range(TURNS)]
    print(json.dumps({name: statistics.median(turn[name] for turn in turns) for name in loaders}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
