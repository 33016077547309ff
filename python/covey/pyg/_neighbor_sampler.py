"""A loader's `node_sampler` or `link_sampler`: Covey's sampler behind PyG's interface."""

import functools
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch_geometric.sampler import BaseSampler, EdgeSamplerInput
from torch_geometric.sampler.base import SubgraphType

from covey import _structs
from covey._arrays import INT64_MAX, choice
from covey._native import c
from covey._neighbors import Neighbors, Request, Sample
from covey.pyg._attributes import Attribute
from covey.pyg._fanouts import Fanouts, as_num_neighbors, fanout_table
from covey.pyg._gpu import Gpu
from covey.pyg._gpu_neighbors import GpuNeighbors
from covey.pyg._negatives import WEIGHT_NAMES, Negatives, checked_weights
from covey.pyg._seeds import Job, Plan, plan_edges, plan_nodes
from covey.pyg._sources import Source
from covey.pyg._subgraph import Fetched, made_bidirectional, output_of

_SUBGRAPH_TYPES = [kind.value for kind in SubgraphType]


@dataclass
class Settings:
    num_neighbors: Fanouts
    replace: bool
    subgraph_type: Any
    disjoint: bool
    temporal_strategy: str
    is_temporal: bool
    is_weighted: bool
    hide_seed_edges: bool = False


class Drawn(NamedTuple):
    plan: Plan
    sample: Sample
    attributes: list[Attribute]  # as they were before their rows were gathered
    neighbors: Neighbors | GpuNeighbors


def draw_seed(generator: torch.Generator | None = None) -> int:
    """Takes from the generator what a DataLoader takes when a loop starts."""
    device = generator.device if generator else "cpu"
    return int(torch.empty((), dtype=torch.int64, device=device).random_(generator=generator))


class NeighborSampler(BaseSampler):  # type: ignore[misc]
    """`num_neighbors`, `replace`, `subgraph_type`, `disjoint` and `temporal_strategy` may be
    changed between loops. An edge of an output is named by its id, so there is no permutation."""

    keep_orig_edges = False

    def __init__(
        self,
        source: Source,
        settings: Settings,
        find_gpu: Callable[[], Gpu] | None,
        device_bytes: int | None,
    ) -> None:
        self._source, self._find_gpu, self._device_bytes = source, find_gpu, device_bytes
        self.num_neighbors, self.subgraph_type = settings.num_neighbors, settings.subgraph_type
        self.replace, self.temporal_strategy = settings.replace, settings.temporal_strategy
        self.is_temporal, self.is_hetero = settings.is_temporal, source.types.are_named
        self.disjoint = settings.disjoint or settings.is_temporal
        self._is_weighted, self._hides = settings.is_weighted, bool(settings.hide_seed_edges)
        self._made: tuple[Any, Neighbors | GpuNeighbors] | None = None
        self._negatives: dict[tuple[int, int], tuple[Any, Any, Negatives]] = {}
        self._neighbors()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_made": None, "_negatives": {}}

    @property
    def num_neighbors(self) -> Any:
        return self._num_neighbors

    @num_neighbors.setter
    def num_neighbors(self, given: Fanouts) -> None:
        wanted = as_num_neighbors(given, self._source.types.edges)
        self._fanouts = fanout_table(wanted, self._source.types.edges)
        self._num_neighbors = wanted

    @property
    def subgraph_type(self) -> Any:
        return self._subgraph_type

    @subgraph_type.setter
    def subgraph_type(self, given: Any) -> None:
        choice("subgraph_type", getattr(given, "value", given), _SUBGRAPH_TYPES)
        self._subgraph_type = SubgraphType(given)

    def sample_from_nodes(self, index: Any, **_: Any) -> Any:
        return self.sample_from_edges(index)

    def sample_from_edges(self, index: Any, neg_sampling: Any = None) -> Any:
        """The draws follow PyTorch's generator."""
        job = Job(index, draw_seed() & INT64_MAX, 0, 0)
        return self._finish(self._start([job], neg_sampling).result()[0])

    def _description(self) -> tuple[Any, ...]:
        """All that the C sampler is made from."""
        strategy = self.temporal_strategy if self.is_temporal else None
        mode = (bool(self.replace), self._is_weighted, bool(self.disjoint), strategy)
        return self._fanouts.tolist(), mode, self.subgraph_type.value, self._hides

    def _neighbors(self) -> Neighbors | GpuNeighbors:
        description = self._description()
        if self._made is None or self._made[0] != description:
            self._made = description, self._make(*description[1])
        return self._made[1]

    def _make(
        self, replace: bool, weighted: bool, disjoint: bool, strategy: str | None
    ) -> Neighbors | GpuNeighbors:
        source, (rows, hops) = self._source, self._fanouts.shape
        fanouts = np.zeros((len(source.graph._edges), max(hops, 1)), np.int32)
        fanouts[:rows, :hops] = self._fanouts
        time = 1 + choice("temporal_strategy", strategy, ["uniform", "last"]) if strategy else 0
        options = _structs.SamplingOptions(
            hops=fanouts.shape[1],
            fanouts=fanouts,
            fanouts_by_type=True,
            draw=_structs.DrawMode(
                time=time, replace=replace, weighted=weighted, disjoint=disjoint, edge_ids=True
            ),
            induced=self.subgraph_type == SubgraphType.induced,
            hide_seed_edges=self._hides,
            node_features=source.is_stored,
            edge_features=source.is_stored,
        )
        if self._find_gpu:
            return GpuNeighbors(source, options, self._find_gpu(), self._device_bytes)
        return Neighbors(source.graph, options)

    def _negatives_of(self, sampling: Any, types: list[int], end: int) -> Negatives:
        """They are made again when the weights are replaced or changed in place."""
        given, key = getattr(sampling, WEIGHT_NAMES[end]), (types[end], end)
        version = given._version if torch.is_tensor(given) and not given.is_inference() else None
        known = self._negatives.get(key)
        if known is None or known[0] is not given or known[1] != version:
            weights = checked_weights(sampling, end, self._source.size(types[end]))
            made = Negatives(self._source.graph, types[end], weights, self.is_temporal)
            known = self._negatives[key] = given, version, made
        return known[2]

    def _plan(self, job: Job, sampling: Any) -> Plan:
        number, kind = self._source.graph._number, job.inputs.input_type
        if not isinstance(job.inputs, EdgeSamplerInput):
            return plan_nodes(job, number(kind))
        types = [number(name) for name in (kind[::2] if kind else [None, None])]
        negatives_of = functools.partial(self._negatives_of, sampling, types)
        return plan_edges(job, types, sampling, negatives_of, self.disjoint or self.is_temporal)

    def _start(self, jobs: list[Job], sampling: Any, turns: int = 0) -> Future[list[Drawn]]:
        """Has the graph's thread or the GPU's sample for jobs of one seed. On the CPU all workers
        sample a stored graph together, so each takes as many `turns`."""
        caller = self._source.graph._group._caller
        caller.check_process()
        neighbors, attributes = self._neighbors(), self._source.attributes()

        def on_cpu(neighbors: Neighbors) -> list[Drawn]:
            drawn = [self._draw(neighbors, job, sampling, attributes) for job in jobs]
            for _ in range(len(jobs), turns * self._source.is_stored):
                neighbors.sample(0, Request(_structs.Seeds()))
            return drawn

        def on_gpu(neighbors: GpuNeighbors, columns: Any) -> list[Drawn]:
            plans = [self._plan(job, sampling) for job in jobs]
            seed = jobs[0].seed if jobs else 0
            samples = neighbors.sample(seed, [plan.request for plan in plans], columns)
            c.py_report_progress()
            return [
                Drawn(*pair, attributes, neighbors) for pair in zip(plans, samples, strict=True)
            ]

        if isinstance(neighbors, Neighbors):
            return caller.submit(on_cpu, neighbors)
        return neighbors.gpu.caller.submit(on_gpu, neighbors, neighbors.current_columns())

    def _draw(
        self, neighbors: Neighbors, job: Job, sampling: Any, attributes: list[Attribute]
    ) -> Drawn:
        plan = self._plan(job, sampling)
        sample = neighbors.sample(job.seed, plan.request)
        sets = sample.nodes + sample.edges
        for one in sets:
            one.values = {name: torch.from_numpy(rows) for name, rows in one.values.items()}
        for attribute in attributes:
            one, size = sets[attribute.number], self._source.size(attribute.number)
            one.values[attribute.name] = attribute.gather(one.ids, size, neighbors)
        for one in sets:
            one.ids, one.subgraphs, one.ends = (
                None if array is None else torch.from_numpy(array)
                for array in (one.ids, one.subgraphs, one.ends)
            )
        c.py_report_progress()
        return Drawn(plan, sample, attributes, neighbors)

    def _finish(self, drawn: Drawn) -> Any:
        """On the loop's thread: PyG's SamplerOutput or HeteroSamplerOutput."""
        plan, sample, id_type = drawn.plan, drawn.sample, self._source.id_type
        if isinstance(drawn.neighbors, GpuNeighbors):
            drawn.neighbors.hand_over(sample)
        for nodes in sample.nodes:
            nodes.ids = nodes.ids.to(id_type)
            if plan.owners is not None:
                nodes.subgraphs = plan.owners.to(nodes.ids.device)[nodes.subgraphs]
            if nodes.subgraphs is not None:
                nodes.subgraphs = nodes.subgraphs.to(id_type)
        for edges in sample.edges:
            edges.ends = edges.ends.to(id_type)
        out = output_of(sample, self._source.types, self._fanouts.shape[1])
        out.metadata = plan.metadata
        out._fetched = Fetched(
            sample.nodes + sample.edges, {one[:2]: one for one in drawn.attributes}
        )
        if self.subgraph_type == SubgraphType.bidirectional:
            return made_bidirectional(out, self.keep_orig_edges)
        return out
