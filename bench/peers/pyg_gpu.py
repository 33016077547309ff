"""PyG's side of gpu/step.py: GRAPH STEPS ROUNDS VARIANT... prints each round's seconds a step.

PyG has no sampler for a GPU, so this has one in plain PyTorch. The graph and the features are on
the GPU, each layer computes only the rows that the next one needs, and Adam is fused. A variant is
a precision and a way to aggregate, such as "bf16,sparse".
"""

import json
import sys
import time
import warnings
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.nn import SAGEConv

from bench.support.stored_graph import Array, StoredGraph
from bench.support.timing import FANOUTS

BATCH, HIDDEN, WARM_UP = 1024, 256, 20
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"  # a test checks the sampler on the CPU


class Sample(NamedTuple):
    nodes: Tensor
    edges: Tensor  # sources and targets by their places in `nodes`, ordered by target
    node_ends: list[int]  # of the seeds, and of the nodes that each hop adds
    edge_ends: list[int]


def draw_places(degrees: Tensor, columns: Tensor) -> Tensor:
    """Floyd's algorithm, for all nodes at once. Row j has each node's j-th pick."""
    last = (degrees - len(columns)).clamp_(min=0) + columns[:, None]
    picks = (torch.rand_like(last, dtype=torch.float64) * (last + 1)).long()
    rows, lasts = picks.unbind(), last.unbind()
    for j in range(1, len(columns)):
        torch.where((picks[:j] == rows[j]).any(0), lasts[j], rows[j], out=rows[j])
    return picks


class Sampler:
    """Uniform without replacement. As in PyG and in Covey, a node is expanded once, in the hop
    after that which has found it. It waits for the GPU twice a hop, to learn a size, and has a
    stream of its own so that the step before goes on meanwhile."""

    def __init__(self, offsets: Tensor, neighbors: Tensor) -> None:
        self.starts, self.degrees, self.neighbors = offsets[:-1], offsets.diff(), neighbors
        self.local = torch.full_like(self.starts, -1)  # by node: its place in the sample
        self.numbers = torch.arange(BATCH * (1 + max(FANOUTS)) ** len(FANOUTS), device=DEVICE)
        self.stream = torch.cuda.Stream(priority=-1) if DEVICE == "cuda" else None

    def hop(self, nodes: Tensor, fanout: int, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """The new nodes, which get the places from `count` on, and the edges' two ends."""
        degrees, columns = self.degrees[nodes], self.numbers[:fanout]
        edges = (draw_places(degrees, columns) + self.starts[nodes]).T
        targets, picks = (columns < degrees[:, None]).nonzero().unbind(1)
        found = self.neighbors[edges[targets, picks]]
        # Of the edges that reach a new node, the one whose mark is written last brings it.
        marks, known = self.numbers[count : count + len(found)], self.local[found]
        self.local[found] = torch.where(known < 0, marks, known)
        added = found[self.local[found] == marks]
        self.local[added] = self.numbers[count : count + len(added)]
        return added, self.local[found], targets + (count - len(nodes))

    def sample(self, seeds: Tensor) -> Sample:
        added, ends, node_ends, edge_ends = [seeds], [], [len(seeds)], [0]
        with torch.cuda.stream(self.stream):
            self.local[seeds] = self.numbers[: len(seeds)]
            for fanout in FANOUTS:
                nodes, sources, targets = self.hop(added[-1], fanout, node_ends[-1])
                added.append(nodes)
                ends.append((sources, targets))
                node_ends.append(node_ends[-1] + len(nodes))
                edge_ends.append(edge_ends[-1] + len(sources))
            self.local.fill_(-1)
            nodes = torch.cat(added)
            edges = torch.cat([end for side in zip(*ends, strict=True) for end in side]).view(2, -1)
        if self.stream:
            main = torch.cuda.current_stream()
            main.wait_stream(self.stream)
            nodes.record_stream(main)
            edges.record_stream(main)
        return Sample(nodes, edges, node_ends, edge_ends[1:])


class Model(torch.nn.Module):
    def __init__(self, features: int, classes: int, way: str) -> None:
        super().__init__()
        widths = [features, *[HIDDEN] * (len(FANOUTS) - 1), classes]
        self.way = way
        self.layers = torch.nn.ModuleList(SAGEConv(*widths[i : i + 2]) for i in range(len(FANOUTS)))

    def forward(self, x: Tensor, sample: Sample) -> Tensor:
        for depth, layer in enumerate(self.layers):
            hop = len(FANOUTS) - 1 - depth
            targets, edges = sample.node_ends[hop], sample.edges[:, : sample.edge_ends[hop]]
            # A sparse product's backward pass is slow, but the features need no gradient.
            if self.way == "sparse" or (self.way == "mixed" and depth == 0):
                offsets = torch._convert_indices_from_coo_to_csr(edges[1], targets)
                ones = x.new_ones(edges.shape[1])
                edges = torch.sparse_csr_tensor(offsets, edges[0], ones, (targets, len(x)))
            x = layer((x, x[:targets]), edges)
            x = x.relu_() if hop else x
        return x


class Workload:
    def __init__(self, folder: str) -> None:
        stored = StoredGraph(folder)
        lists = stored.lists()
        self.sampler = Sampler(on_device(lists["offsets"]), on_device(lists["neighbors"]))
        self.features = on_device(stored.node_array("features"))
        self.labels = on_device(stored.node_array("labels")).long()
        train = on_device(stored.common("nodes0.train").astype("int64"))
        self.batches = train[torch.randperm(len(train))].split(BATCH)[:-1]

    def seconds(self, variant: str, steps: int) -> float:
        precision, way = variant.split(",")
        features = self.features.bfloat16() if precision == "bf16" else self.features
        model = Model(features.shape[1], int(self.labels.max()) + 1, way).to(DEVICE)
        optimiser = torch.optim.Adam(model.parameters(), lr=0.005, fused=True)
        began, losses = now(), []
        for step in range(-WARM_UP, steps):
            if step == 0:
                began = now()
            seeds = self.batches[step % len(self.batches)]
            sample = self.sampler.sample(seeds)
            with torch.autocast(DEVICE, torch.bfloat16, enabled=precision == "bf16"):
                scores = model(features.index_select(0, sample.nodes), sample)
                loss = torch.nn.functional.cross_entropy(scores, self.labels[seeds])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            losses.append(loss.detach())
        seconds = (now() - began) / steps
        assert losses[-1] < losses[0], f"{variant} has learnt nothing"
        return seconds


def on_device(array: Array) -> Tensor:
    return torch.from_numpy(array).to(DEVICE)


def now() -> float:
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def main(folder: str, steps: int, rounds: int, variants: list[str]) -> None:
    warnings.filterwarnings("ignore", "Sparse")
    torch.set_float32_matmul_precision("highest")
    workload, found = Workload(folder), {}
    for variant in variants:
        try:
            found[variant] = [workload.seconds(variant, steps) for _ in range(rounds)]
        except RuntimeError as error:
            # Which sparse products there are depends on the GPU and on PyTorch's version.
            print(f"PyG cannot run {variant}: {error}", file=sys.stderr)
    print(json.dumps(found))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4:])
