"""The loaders with `device="cuda"` give the CPU's batches."""

import copy
import ctypes
import gc
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from launch import launch
from loader_batches import (
    IS_REAL,
    RATED,
    RATES,
    STAND_IN,
    assert_same,
    assert_same_epoch,
    host_gpu,
    plain,
    to_gpu,
    typed,
    use_stand_in,
)
from torch.testing import assert_close
from torch_geometric.data import Data

import covey
import covey.horovod as hvd
from covey import pyg
from covey.pyg import LinkNeighborLoader, NeighborLoader, _gpu, _loader

on_stand_in = pytest.mark.skipif(IS_REAL, reason="other tests use the GPU's memory meanwhile")
WIDE_BYTES = 4000 * 64 * 4


@pytest.fixture(autouse=True)
def stand_in(monkeypatch):
    use_stand_in(monkeypatch)


@pytest.fixture(params=["in memory", "on the GPU", "stored"])
def sources(request, tmp_path):
    """Gives a graph as the CPU's loader is to have it, and as the GPU's is."""

    def make(data):
        if request.param == "in memory":
            return data, data
        if request.param == "on the GPU":
            return data, copy.copy(data).apply(to_gpu)
        graph = stored(data, hvd.broadcast_object(tmp_path))
        return graph, graph

    return make


def stored(data, folder):
    if covey.init().rank == 0:
        times = "time" if any("time" in store for store in data.stores) else None
        weights = "weight" if "weight" in data else None
        pyg.write_graph(folder / "g", data, time_attr=times, weight_attr=weights, parts=5)
    covey.init().barrier()
    return covey.Graph(folder / "g")


def compare(kind, graphs, *arguments, **options):
    """Two epochs, whose draws differ."""
    options = {"batch_size": 15, "shuffle": True, "seed": 3} | options
    on_gpu = kind(graphs[1], *arguments, device="cuda", **options)
    on_cpu = kind(graphs[0], *arguments, **options)
    for _ in range(2):
        assert_same_epoch(on_gpu, on_cpu)


def without_last_edge(out):
    out.row, out.col, out.edge = out.row[:-1], out.col[:-1], out.edge[:-1]
    return out


def wide():
    generator = torch.Generator().manual_seed(0)
    index = (torch.rand(2, 6000, generator=generator) ** 3 * 4000).long()
    return Data(x=torch.rand(4000, 64, generator=generator), edge_index=index)


def used_bytes():
    """Of the stand-in's memory, once all that has been dropped is freed."""
    for _ in range(3):
        host_gpu().caller.do(int)
    runtime = ctypes.CDLL(str(STAND_IN)).covey_gpu_runtime
    runtime.restype = ctypes.POINTER(ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_void_p))
    describe, info = runtime()[3], (ctypes.c_size_t * 35)()
    describe(info)
    return (8 << 30) - info[-1]


def test_node_batches_are_the_cpus_in_every_mode(sources):
    graphs, mask = sources(plain()), to_gpu(torch.arange(61) % 2 == 0)
    for mode in [
        {},
        {"replace": True, "drop_last": True},
        {"disjoint": True, "shard": False},
        {"weight_attr": "weight"},
        {"subgraph_type": "induced"},
        {"subgraph_type": "bidirectional"},
        {"time_attr": "time"},
        {"time_attr": "time", "temporal_strategy": "last", "input_time": torch.arange(31) % 9},
        {"time_attr": "time", "temporal_strategy": "last", "replace": True},
        {"sampler": [4, 4, 0, 30, 7], "shuffle": False, "batch_size": 2},
        {"transform_sampler_output": without_last_edge},
        {"slices": 4, "disjoint": True},
        {"slices": 11},
    ]:
        compare(NeighborLoader, graphs, [3, 2], mask, **mode)
    compare(NeighborLoader, graphs, [], batch_size=60)


def test_typed_batches_are_the_cpus(sources):
    graphs = sources(typed())
    compare(NeighborLoader, graphs, {RATED: [2, 0], RATES: [0, -1]}, ("user", [4, 7]))
    for kind in ["directional", "bidirectional", "induced"]:
        compare(NeighborLoader, graphs, [2, 2], "film", subgraph_type=kind)


def test_link_batches_are_the_cpus(sources):
    data = plain()
    graphs, edges = sources(data), to_gpu(data.edge_index[:, :31])
    for mode in [
        {},
        {"edge_label": to_gpu(torch.rand(31, 2))},
        {"neg_sampling_ratio": 0.5, "edge_label": torch.arange(31) % 3},
        {"neg_sampling_ratio": 2, "disjoint": True, "slices": 3},
        {"neg_sampling": {"mode": "binary", "src_weight": to_gpu(torch.rand(61))}},
        {"neg_sampling": {"mode": "triplet", "amount": 1}, "subgraph_type": "bidirectional"},
        {"neg_sampling": {"mode": "triplet", "amount": 3}, "hide_seed_edges": True},
    ]:
        compare(LinkNeighborLoader, graphs, [3, 2], edges, **mode)


def test_typed_temporal_link_batches_are_the_cpus(sources):
    data = typed()
    edges, times = data[RATES].edge_index[:, :31], to_gpu(data[RATES].time[:31] - 1)
    compare(
        LinkNeighborLoader, sources(data), [3, 3], (RATES, edges), None, times,
        time_attr="time", neg_sampling_ratio=2,
    )  # fmt: skip


def test_a_restored_loader_goes_on_with_the_cpus_batches(sources):
    on_cpu, on_gpu = (
        NeighborLoader(graph, [2, 2], batch_size=20, shuffle=True, seed=3, device=device)
        for graph, device in zip(sources(plain()), [None, "cuda"], strict=True)
    )
    state = covey.State(loader=on_gpu)
    state.sync()
    next(iter(on_gpu))
    state.commit()
    list(on_gpu)
    state.restore()
    for found, expected in zip(on_gpu, list(on_cpu)[1:], strict=True):
        assert_same(found, expected)


@pytest.mark.real_gpu
def test_two_workers_share_the_gpu(tmp_path):
    """tests/python/group/test_loaders.py has several workers on the stand-in."""
    tests = [__file__, "-k", "cpus", "-x", "-p", "no:cacheprovider"]
    assert launch("covey", 2, tmp_path, "-m", "pytest", *tests).count(" passed") == 2


@pytest.mark.parametrize("device_bytes", [None, 0, 9000])
def test_attributes_of_every_kind_arrive(device_bytes):
    data = plain()
    data.halves, data.flags = data.x.bfloat16().t().contiguous().t(), data.y > 0
    data.cubes, data.none = torch.rand(61, 2, 4).double(), torch.empty(61, 0)
    data.turned, data.some_index = torch.rand(61, dtype=torch.cfloat).conj(), data.edge_index * 2
    data.names, data.array, data.title = list(map(str, range(61))), np.arange(61), "whole"
    data.learned, data.whole = torch.rand(61, 2, requires_grad=True), torch.rand(3)
    with torch.inference_mode():
        data.inferred = torch.rand(61, 3)
    compare(NeighborLoader, (data, data), [2, 2], device_bytes=device_bytes)


@pytest.mark.parametrize("place", [torch.clone, to_gpu])
def test_gradients_reach_an_attribute(place):
    data = plain()
    data.x = place(data.x).requires_grad_()
    batch = next(iter(NeighborLoader(data, [2], batch_size=5, device="cuda")))
    batch.x.sum().backward()
    assert data.x.grad[:, 0].nonzero().view(-1).tolist() == sorted(batch.n_id.tolist())


def test_a_changed_or_replaced_tensor_is_seen():
    data = plain()
    on_cpu, on_gpu = (
        NeighborLoader(data, [2], batch_size=30, seed=3, device=d) for d in [None, "cuda"]
    )
    assert_same_epoch(on_gpu, on_cpu)
    data.x += 1
    data.y, data.more = data.y + 1, torch.rand(61)
    del data.edge_attr
    assert_same_epoch(on_gpu, on_cpu)


def test_graphs_that_differ_only_in_weights_or_times_are_not_taken_for_one():
    kept = []
    for name, options in [
        ("weight", {"weight_attr": "weight"}),
        ("time", {"time_attr": "time"}),
        ("edge_time", {"time_attr": "edge_time", "input_time": torch.full([61], 9)}),
    ]:
        for turn in range(2):
            data = plain()
            data.edge_time = torch.randint(20, [400])
            data[name] = data[name].roll(turn)
            kept.append(NeighborLoader(data, [2], device="cuda", **options))
            compare(NeighborLoader, (data, data), [2], batch_size=61, **options)


def test_two_loops_over_one_loader_do_not_disturb_each_other():
    on_cpu, on_gpu = (
        NeighborLoader(plain(), [2], batch_size=20, seed=3, device=d) for d in [None, "cuda"]
    )
    pairs = [zip(loader, loader, strict=False) for loader in (on_gpu, on_cpu)]
    for found, expected in zip(*pairs, strict=True):
        assert_same(found[0], expected[0])
        assert_same(found[1], expected[1])


@pytest.mark.parametrize("device_bytes", [0, WIDE_BYTES // 2])
def test_a_cap_changes_no_batch(sources, device_bytes):
    compare(NeighborLoader, sources(wide()), [3, 3], range(0, 4000, 99), device_bytes=device_bytes)


@on_stand_in
@pytest.mark.parametrize("is_stored", [False, True])
def test_loaders_share_one_copy_and_give_it_back(is_stored, tmp_path):
    graph = stored(wide(), tmp_path) if is_stored else wide()
    gc.collect()
    before = used_bytes()
    first = NeighborLoader(graph, [2], device="cuda")
    one = used_bytes()
    assert one - before > WIDE_BYTES
    second = LinkNeighborLoader(graph, [3, 3], [[0], [1]], device="cuda")
    assert used_bytes() == one
    next(iter(first))
    del first
    batch = next(iter(second))
    del second
    assert used_bytes() == before
    assert_close(batch.x, wide().x[batch.n_id])

    capped = NeighborLoader(graph, [2], device="cuda", device_bytes=WIDE_BYTES // 2)
    others = NeighborLoader(graph, [2], device="cuda")
    assert used_bytes() - before == pytest.approx(WIDE_BYTES // 2, abs=1000)
    del capped, others
    assert used_bytes() == before


@on_stand_in
def test_features_on_the_gpu_are_not_copied_and_a_replaced_copy_is_freed():
    data = wide()
    gc.collect()
    before = used_bytes()
    loader = NeighborLoader(data, [2], device="cuda", device_bytes=WIDE_BYTES * 3 // 2)
    for x, copies in [(data.x + 1, 1), (to_gpu(data.x), 0)]:
        data.x = x
        next(iter(loader))
        # The edges and the sampler take a little too.
        assert 0 < (used_bytes() - before) / WIDE_BYTES - copies < 0.3


@on_stand_in
def test_a_full_gpu_names_the_size_and_what_to_lower(monkeypatch):
    gc.collect()
    monkeypatch.setenv("COVEY_HOST_GPU_BYTES", str(used_bytes() + WIDE_BYTES // 2))
    with pytest.raises(covey.OutOfMemoryError, match=r"1\.0 MB more .* lower device_bytes"):
        NeighborLoader(wide(), [2], device="cuda", device_bytes=2 * WIDE_BYTES)
    # The copy that failed is gone, or else this loader would share it and fail too.
    loader = NeighborLoader(wide(), [500], batch_size=4000, replace=True, device="cuda")
    with pytest.raises(covey.OutOfMemoryError, match=r"MB more .* lower batch_size"):
        next(iter(loader))


def test_what_is_missing_is_named(monkeypatch):
    monkeypatch.setattr(_loader, "gpu_of", _gpu.gpu_of)
    with pytest.raises(covey.ArgumentError, match="device_bytes is -1"):
        NeighborLoader(plain(), [2], device="cuda", device_bytes=-1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with pytest.raises(covey.ArgumentError, match="there is no GPU 99"):
        NeighborLoader(plain(), [2], device="cuda:99")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(covey.UnsupportedError, match="install a build of it for CUDA"):
        NeighborLoader(plain(), [2], device="cuda")
    if not IS_REAL:
        monkeypatch.setenv("COVEY_HOST_GPUS", "0")
        with pytest.raises(covey.UnsupportedError, match="offers no GPU"):
            NeighborLoader(plain(), [2], device="cuda")


def test_another_device_gets_the_batches_of_the_processor():
    batch = next(iter(NeighborLoader(plain(), [2], device="meta", transform=lambda b: b.to_dict())))
    assert all(value.is_meta for value in batch.values() if isinstance(value, torch.Tensor))


@pytest.mark.real_gpu
def test_a_batch_too_large_names_its_size():
    data = Data(x=torch.zeros(2, 10**7), edge_index=torch.tensor([[0], [1]]))
    loader = NeighborLoader(data, [0], [0] * 10**5, batch_size=10**5, device="cuda")
    with pytest.raises(covey.OutOfMemoryError, match=r"4000000\.0 MB more; lower batch_size"):
        next(iter(loader))


@pytest.mark.real_gpu
@pytest.mark.parametrize("is_side_stream", [False, True])
def test_a_dropped_batch_lasts_until_a_busy_stream_has_read_it(is_side_stream):
    data, read = wide(), []
    on_cpu, on_gpu = (
        NeighborLoader(data, [3], batch_size=250, seed=3, device=d) for d in [None, "cuda"]
    )
    with torch.cuda.stream(torch.cuda.Stream() if is_side_stream else None):
        # Kernels are loaded and memory is taken in the first turn, both of which wait for the GPU.
        for _ in range(2):
            read.clear()
            torch.cuda._sleep(10**9)
            read += [batch.clone() for batch in on_gpu]
            expected = list(on_cpu)
    torch.cuda.synchronize()
    for pair in zip(read, expected, strict=True):
        assert_same(*pair)


@pytest.mark.real_gpu
def test_features_on_the_gpu_are_read_in_the_order_of_the_callers_stream():
    data, read = wide().cuda(), []
    data.x.zero_()
    loader = NeighborLoader(data, [3], batch_size=500, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for batch in loader:
            read.append(batch.x)
            torch.cuda._sleep(10**8)
            data.x += 1
    torch.cuda.synchronize()
    assert [x.unique().tolist() for x in read] == [[number] for number in range(8)]


@pytest.mark.real_gpu
@pytest.mark.parametrize(
    ("env", "message"),
    [({}, ""), ({"COVEY_CUDA_PLUGIN": "absent.so"}, "the CUDA plug-in, which `make cuda` builds")],
)
def test_a_program_can_end_in_mid_epoch_or_says_that_the_plug_in_is_missing(env, message):
    program = (
        "import torch, covey.pyg; from torch_geometric.data import Data\n"
        "data = Data(x=torch.rand(9000, 99), edge_index=torch.randint(9000, (2, 99000)))\n"
        "loop = iter(covey.pyg.NeighborLoader(data, [9, 9], batch_size=999, device='cuda'))\n"
        "next(loop)"
    )
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
    assert done.returncode == bool(message) and message in done.stderr, done.stderr


@pytest.mark.real_gpu
def test_pyg_libs_operations_answer_on_the_device():
    def results(device):
        rowptr, col, seed = (
            torch.tensor(ids, device=device) for ids in ([0, 2, 3, 3], [1, 2, 0], [1, 0])
        )
        nodes, edges, starts = pyg.dist_neighbor_sample(rowptr, col, seed, -1, disjoint=True)
        merged = pyg.merge_sampler_outputs(
            [nodes[:, 1]], [edges], [starts], [0, 0], [0, 1], 1, -1, seed, True
        )
        ends = pyg.relabel_neighborhood(seed, merged[0], merged[3], 3)
        by_type = pyg.hetero_relabel_neighborhood(
            ["n"], [("n", "e", "n")], {"n": seed}, {"n": merged[0]}, {"n__e__n": [merged[3]]},
            {"n": 3},
        )  # fmt: skip
        return [nodes, edges, *merged[:3], *ends, *(end["n__e__n"] for end in by_type)]

    assert_close(results("cuda"), [tensor.cuda() for tensor in results("cpu")])
