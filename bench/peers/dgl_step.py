"""DGL's side of train_step.py and model_steps.py: prints the median seconds of a step."""

import sys
from typing import Any

import dgl
import torch

from bench.peers.training import HEADS, Forward, TypedLayer, Workload, print_step_seconds
from bench.support.timing import FANOUTS

NO_IDS = torch.tensor([], dtype=torch.int64)


class Sampler:
    """NeighborSampler would pass over the fused kernel on one thread."""

    def __init__(self, work: Workload) -> None:
        lists = {
            key: ("csc", (work.offsets[key], work.neighbors[key], NO_IDS)) for key in work.offsets
        }
        self.graph = dgl.heterograph(lists, {name: len(x) for name, x in work.features.items()})
        self.mapping: dict[str, object] = {}

    def blocks(self, inputs: Any) -> list[Any]:
        """The first layer's comes first."""
        blocks = []
        for fanout in FANOUTS:
            blocks.append(self.graph.sample_neighbors_fused(inputs, fanout, mapping=self.mapping))
            inputs = blocks[-1].srcdata[dgl.NID]
        return blocks[::-1]


def sage(work: Workload, layers: torch.nn.ModuleList) -> Forward:
    sampler = Sampler(work)
    layers.extend(dgl.nn.SAGEConv(*shape, "mean") for shape in work.shapes)

    def forward(seeds: torch.Tensor) -> torch.Tensor:
        blocks = sampler.blocks(seeds)
        rows = work.features[work.target].index_select(0, blocks[0].srcdata[dgl.NID])
        for layer, block in zip(layers[:-1], blocks, strict=False):
            rows = layer(block, rows).relu_()
        logits: torch.Tensor = layers[-1](blocks[-1], rows)
        return logits

    return forward


def with_self_loops(block: Any) -> Any:
    """Puts each target first in its own list. dgl.add_self_loop takes no blocks."""
    offsets, neighbors, _ = block.adj_tensors("csc")
    targets = torch.arange(len(offsets))
    offsets = offsets + targets
    is_sampled = torch.ones(int(offsets[-1]), dtype=torch.bool).index_fill_(0, offsets[:-1], False)
    sources = torch.empty_like(is_sampled, dtype=torch.int64).masked_scatter_(is_sampled, neighbors)
    sources[offsets[:-1]] = targets[:-1]
    # DGL's products with a value per edge fail on lists without edge ids.
    lists = ("csc", (offsets, sources, torch.arange(len(sources))))
    return dgl.create_block(lists, block.num_src_nodes(), block.num_dst_nodes())


def gat(work: Workload, layers: torch.nn.ModuleList) -> Forward:
    sampler = Sampler(work)
    shapes = [(inputs, outputs // HEADS) for inputs, outputs in work.shapes[:-1]] + work.shapes[-1:]
    # With self loops no degree is zero, so the layer need not check.
    layers.extend(dgl.nn.GATConv(*shape, HEADS, allow_zero_in_degree=True) for shape in shapes)

    def forward(seeds: torch.Tensor) -> torch.Tensor:
        blocks = sampler.blocks(seeds)
        rows = work.features[work.target].index_select(0, blocks[0].srcdata[dgl.NID])
        for layer, block in zip(layers[:-1], blocks, strict=False):
            rows = layer(with_self_loops(block), rows).relu_().flatten(1)
        logits: torch.Tensor = layers[-1](with_self_loops(blocks[-1]), rows).mean(1)
        return logits

    return forward


def typed_sage(work: Workload, layers: torch.nn.ModuleList) -> Forward:
    sampler = Sampler(work)
    layers.extend(TypedLayer(work, *shape) for shape in work.shapes)

    def forward(seeds: torch.Tensor) -> torch.Tensor:
        blocks = sampler.blocks({work.target: seeds})
        ids = blocks[0].srcdata[dgl.NID]
        rows = {name: part.index_select(0, ids[name]) for name, part in work.features.items()}
        for layer, block in zip(layers, blocks, strict=True):
            counts = {name: block.num_dst_nodes(name) for name in rows}
            own = {name: rows[name][:count] for name, count in counts.items() if count}
            means = {
                key: dgl.ops.copy_u_mean(block[key], rows[key[0]])
                for key in work.offsets
                if key[2] in own
            }
            rows = layer(own, means)
            if layer is not layers[-1]:
                rows = {name: part.relu_() for name, part in rows.items()}
        return rows[work.target]

    return forward


def main(model: str, folder: str, steps: int) -> None:
    work, layers = Workload(folder), torch.nn.ModuleList()
    forward = {"sage": sage, "gat": gat, "typed_sage": typed_sage}[model](work, layers)
    print_step_seconds(work, layers, forward, steps)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
