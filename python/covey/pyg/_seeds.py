"""What the sampler is asked for a batch's seed nodes or seed edges, laid out as in PyG."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from covey import _structs
from covey._arrays import INT32_MAX, Array, checked, integer, optional
from covey._neighbors import Request
from covey.pyg._negatives import Negatives, random_fractions


class Job(NamedTuple):
    """A NodeSamplerInput or an EdgeSamplerInput, and the numbers that select its random draws."""

    inputs: Any
    seed: int
    epoch: int
    place: int  # of its first seed in the epoch


class Plan(NamedTuple):
    request: Request
    metadata: tuple[Any, ...]  # of the sampler's output
    owners: Tensor | None = None  # the seed edge of each subgraph


def _seeds(job: Job, number: int, ids: Array, **more: Any) -> Any:
    return _structs.Seeds(
        step=job.epoch, slice=job.place, type=number, count=len(ids), ids=ids, **more
    )


def plan_nodes(job: Job, number: int) -> Plan:
    inputs = job.inputs
    ids = checked("the seed nodes", inputs.node, np.int64, None)
    times = optional("the seed nodes' times", inputs.time, np.int64, len(ids))
    return Plan(Request(_seeds(job, number, ids, times=times)), (inputs.input_id, inputs.time))


def _numbered(ends: list[Array], is_one_type: bool, is_disjoint: bool) -> tuple[Any, Any]:
    """The seed nodes of the two ends, and the ends as local ids. In a disjoint sample each end is a
    node of its own; otherwise a type's seed nodes are distinct and in rising order."""
    if is_disjoint:
        first = len(ends[0]) * is_one_type
        return ends, [np.arange(len(ends[0])), np.arange(first, first + len(ends[1]))]
    if not is_one_type:
        return tuple(zip(*(np.unique(ids, return_inverse=True) for ids in ends), strict=True))
    nodes, local = np.unique(np.concatenate(ends), return_inverse=True)
    return [nodes, nodes[:0]], np.split(local, [len(ends[0])])


def _pair_metadata(inputs: Any, local: list[Tensor], has_negatives: bool) -> tuple[Any, ...]:
    count, labels, times = len(inputs.row), inputs.label, inputs.time
    if has_negatives:
        labels = torch.ones(count) if labels is None else labels
        labels = torch.cat([labels, labels.new_zeros(len(local[0]) - count, *labels.shape[1:])])
        times = None if times is None else times[torch.arange(len(local[0])) % max(count, 1)]
    return inputs.input_id, torch.stack(local), labels, times


def plan_edges(
    job: Job,
    types: list[int],
    sampling: Any,
    negatives_of: Callable[[int], Negatives],
    is_disjoint: bool,
) -> Plan:
    """`types` are those of the two ends. Negative k belongs to seed edge k % count."""
    inputs = job.inputs
    count = len(inputs.row)
    given = [checked("the seed edges", ids, np.int64, count) for ids in (inputs.row, inputs.col)]
    times = optional("the seed edges' times", inputs.time, np.int64, count)
    amount = 0 if sampling is None else sampling.amount
    is_triplet = sampling is not None and sampling.is_triplet()
    added = integer("a batch's negatives", math.ceil(count * amount), 0, INT32_MAX)
    rounds, owners = np.divmod(np.arange(count + added), max(count, 1))
    times = None if times is None else times[owners]
    numbers = ((job.place + owners) * (1 + math.ceil(amount)) + rounds)[count:]
    ends = list(given)
    for end in range(int(is_triplet), 2) if added else []:
        fractions = random_fractions(job.seed, job.epoch, 2 * numbers + end)
        drawn = negatives_of(end).draw(fractions, None if times is None else times[count:])
        ends[end] = np.concatenate([given[end], drawn])
    nodes, places = _numbered(ends, types[0] == types[1], is_disjoint)
    roots = tuple(_seeds(job, *end, times=times) for end in zip(types, nodes, strict=True))
    local = list(map(torch.from_numpy, places))
    if is_triplet:
        negatives = local[1][count:].view(amount, count).t().squeeze(-1)
        metadata = (inputs.input_id, local[0], local[1][:count], negatives, inputs.time)
    else:
        metadata = _pair_metadata(inputs, local, sampling is not None)
    subgraphs = torch.from_numpy(np.concatenate([owners[: len(ids)] for ids in ends]))
    request = Request(_seeds(job, 0, given[0], targets=given[1]), roots)
    return Plan(request, metadata, subgraphs if is_disjoint else None)
