"""What the peers' training steps share: the timed loop, and the typed model's layer."""

import json
import statistics
import time
from collections.abc import Callable
from itertools import pairwise

import torch

from bench.support.stored_graph import StoredGraph

BATCH, HIDDEN, HEADS = 1024, 256, 4
WARM_UP = 2
Rows = dict[str, torch.Tensor]  # by node type
EdgeType = tuple[str, str, str]
Forward = Callable[[torch.Tensor], torch.Tensor]


class Workload:
    """A stored graph as tensors. The first node type has the labels."""

    def __init__(self, folder: str) -> None:
        stored = StoredGraph(folder)
        names = [entry["name"] for entry in stored.manifest["node_types"]]
        self.target = names[0]
        # The copies are PyTorch's own allocations, as a loaded data set's would be.
        self.features = {
            name: torch.from_numpy(stored.node_array("features", number)).clone()
            for number, name in enumerate(names)
        }
        self.labels = torch.from_numpy(stored.node_array("labels")).long()
        self.train = torch.from_numpy(stored.common("nodes0.train").astype("int64"))
        self.offsets: dict[EdgeType, torch.Tensor] = {}
        self.neighbors: dict[EdgeType, torch.Tensor] = {}
        for number, entry in enumerate(stored.manifest["edge_types"]):
            source, target = stored.ends(number)
            edge_type = (names[source], entry["name"], names[target])
            lists = stored.lists(number)
            self.offsets[edge_type] = torch.from_numpy(lists["offsets"])
            self.neighbors[edge_type] = torch.from_numpy(lists["neighbors"])
        widths = [self.features[self.target].shape[1], HIDDEN, HIDDEN, int(self.labels.max()) + 1]
        self.shapes = list(pairwise(widths))  # of the layers


class TypedLayer(torch.nn.Module):
    """Each node type has one matrix for its own rows, where HeteroConv has one per edge type."""

    def __init__(self, work: Workload, inputs: int, outputs: int) -> None:
        super().__init__()
        self.own = torch.nn.ModuleDict(
            {name: torch.nn.Linear(inputs, outputs) for name in work.features}
        )
        self.neighbors = torch.nn.ModuleDict(
            {name: torch.nn.Linear(inputs, outputs, bias=False) for _, name, _ in work.offsets}
        )

    def forward(self, own: Rows, means: dict[EdgeType, torch.Tensor]) -> Rows:
        rows = {name: self.own[name](part) for name, part in own.items()}
        for (_, name, target), mean in means.items():
            rows[target].addmm_(mean, self.neighbors[name].weight.T)
        return rows


def print_step_seconds(
    work: Workload, layers: torch.nn.Module, forward: Forward, steps: int
) -> None:
    """`forward` samples around the seeds, and returns their logits."""
    torch.set_num_threads(1)
    optimiser = torch.optim.Adam(layers.parameters(), lr=0.003)
    order = work.train[torch.randperm(len(work.train))]
    seconds = []
    for seeds in order.split(BATCH)[: WARM_UP + steps]:
        began = time.perf_counter()
        loss = torch.nn.functional.cross_entropy(forward(seeds), work.labels[seeds])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        seconds.append(time.perf_counter() - began)
    print(json.dumps(statistics.median(seconds[WARM_UP:])))
