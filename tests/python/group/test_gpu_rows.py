"""covey.dgl and the embedding through the CUDA plug-in. Unless `make test-gpu` has started them,
these use the plug-in's stand-in, to which tensors in main memory pass for a GPU's."""

import contextlib
import os

import pytest
import torch
from driver import BUILD
from test_dgl import (  # noqa: F401
    partitions,
    test_a_partition_maps_ids_both_ways_and_sorts_them_stably,
    test_a_sharded_embedding_has_the_mean_gradient,
    test_one_workers_mistake_fails_all_and_the_next_call_works,
    test_push_and_pull_equal_plain_indexing,
)

import covey
from covey._native import c
from covey.dgl import NDArrayPartition, sparse_all_to_all_pull, sparse_all_to_all_push
from covey.torch import Averager, Embedding, _gpu_rows

IS_REAL = bool(os.environ.get("COVEY_TEST_GPU"))
needs_gpu = pytest.mark.skipif(not IS_REAL, reason="it needs a real GPU; `make test-gpu` runs it")


@pytest.fixture
def device(group, monkeypatch):
    """Fails a test that has not reached the plug-in."""
    if IS_REAL:
        torch.cuda.set_device(group.local_rank % torch.cuda.device_count())
    else:
        monkeypatch.setenv("COVEY_CUDA_PLUGIN", str(BUILD / "libcovey_cuda_host.so"))
        monkeypatch.setattr(_gpu_rows, "gpu_number", lambda _: 0)
        monkeypatch.setattr(_gpu_rows, "selected", contextlib.nullcontext)
        monkeypatch.setattr(_gpu_rows, "current_stream", lambda _: 0)
    calls, call = [], _gpu_rows._call
    monkeypatch.setattr(_gpu_rows, "_call", lambda *words: call(*words) or calls.append(words[0]))
    yield "cuda" if IS_REAL else "cpu"
    assert calls


def in_main_memory(*arguments, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_gpu_rows, "gpu_number", lambda _: None)
        return Embedding(*arguments, **options)


def test_views_and_ids_in_main_memory_are_taken(group, device):
    whole = torch.arange(60, dtype=torch.int16, device=device).view(10, 6)
    ids = torch.tensor([7, 0, 9, 0, 7, 0, 2])[::2]
    for partition, _ in partitions(10, group.workers):
        shard = whole[partition.get_local_indices(group.rank)]
        for view in (lambda rows: rows[:, 1::2], lambda rows: rows.flip(1)):
            assert sparse_all_to_all_pull(ids, view(shard), partition).equal(view(whole)[ids])
        odd = torch.cat([shard.new_zeros(1), shard.view(-1)])[1:].view(shard.shape)
        assert sparse_all_to_all_pull(ids, odd, partition).equal(whole[ids])
        received, rows = sparse_all_to_all_push(ids, whole[ids], partition)
        assert (received.device, rows.device) == (ids.device, whole.device)
        assert rows.equal(whole[received])


def test_rows_travel_as_before_if_a_worker_has_no_plug_in(group, device, monkeypatch):
    partition = NDArrayPartition(9, group.workers)
    shard = partition.get_local_indices(group.rank, device)
    if IS_REAL and group._has_torch and torch.cuda.device_count() < group.local_workers:
        pytest.skip("PyTorch's NCCL needs a GPU for each worker")
    if group.rank == 0:
        monkeypatch.setattr(_gpu_rows, "_open", lambda _: "there is no plug-in")
        with pytest.raises(covey.UnsupportedError, match="no plug-in"):
            Embedding(3, 3, device=device)
    monkeypatch.setattr(c, "py_gpu_pull", None)
    ids = torch.tensor([8, 1, 8, 3], device=device)
    assert sparse_all_to_all_pull(ids, shard, partition).equal(ids)
    assert torch.equal(*sparse_all_to_all_push(ids, ids, partition))


def test_a_push_without_room_fails_on_all_workers(group, device, monkeypatch):
    partition, ids = NDArrayPartition(9, group.workers), torch.arange(9, device=device)
    new_empty = torch.Tensor.new_empty

    def refuse(tensor, count, *shape, **options):
        if count and group.rank == 0:
            raise torch.cuda.OutOfMemoryError
        return new_empty(tensor, count, *shape, **options)

    with monkeypatch.context() as patch:
        patch.setattr(torch.Tensor, "new_empty", refuse)
        with pytest.raises(covey.OutOfMemoryError, match="worker 0 has no room"):
            sparse_all_to_all_push(ids, ids, partition)
    assert torch.equal(*sparse_all_to_all_push(ids, ids, partition))


def test_an_embedding_refuses_other_devices():
    with pytest.raises(covey.ArgumentError, match="NVIDIA"):
        Embedding(3, 3, device="meta")


def take_step(table, device, seed):
    """Each worker has its own ids, and one has none."""
    generator = torch.Generator().manual_seed(seed * 10 + covey.init().rank)
    ids = torch.randint(40, (30 * (covey.init().rank != 1), 2), generator=generator).to(device)
    rows = table(ids.int() if seed % 2 else ids)
    assert rows.device == ids.device
    ids.zero_()
    (rows.relu_() * rows.detach()).sum().backward()
    table.step()


def rows_of(table):
    return table(torch.arange(table.num_embeddings)).detach()


@pytest.mark.parametrize("optimizer", ["adam", "adagrad", "sgd"])
def test_an_embedding_has_the_bits_of_one_in_main_memory(device, optimizer):
    on_gpu = Embedding(50, 8, optimizer=optimizer, lr=0.1, device=device)
    on_cpu = in_main_memory(50, 8, optimizer=optimizer, lr=0.1)
    initial = rows_of(on_gpu)
    for seed in range(4):
        take_step(on_gpu, device, seed)
        take_step(on_cpu, "cpu", seed)
    assert rows_of(on_gpu).equal(rows_of(on_cpu))
    assert not rows_of(on_gpu).equal(initial)
    with pytest.raises(covey.RangeError, match="id 50"):
        on_gpu(torch.tensor([50], device=device))


def test_an_embedding_rolls_back_and_its_checkpoint_loads_in_main_memory(device, shared_path):
    table, committed = Embedding(50, 3, device=device), []

    @covey.run
    def train(state):
        take_step(table, device, 0)
        take_step(table, device, 1)
        state.commit()
        committed.append(rows_of(table))
        take_step(table, device, 2)
        assert not rows_of(table).equal(committed[0])
        state.restore()
        assert rows_of(table).equal(committed[0])

    train(covey.State(folder=shared_path, table=table))
    loaded = in_main_memory(50, 3)
    covey.State(folder=shared_path, table=loaded).sync()
    assert rows_of(loaded).equal(committed[0])


def test_slices_and_a_scaler_give_the_bits_of_main_memory(device):
    def train(table):
        sampler = covey.BatchSampler(20, 5, slices=4)
        averager = Averager(torch.nn.Linear(1, 1), sampler)
        scaler = torch.amp.GradScaler(device, init_scale=1024.0)
        for step in sampler.steps():
            scaler.scale(table(torch.arange(2, device=device)).sum()).backward()
            for ids in step:
                rows = table(torch.tensor(ids, device=device) % 7)
                scaler.scale((rows * rows).sum() * (torch.inf if 0 in ids else 1)).backward()
            averager.average()
            scaler.step(table)
            scaler.update()
        assert scaler.get_scale() == 512
        return rows_of(table)

    assert train(Embedding(7, 4, device=device)).equal(train(in_main_memory(7, 4)))


@needs_gpu
def test_calls_keep_to_the_current_stream(group, device):
    """The stream is kept busy, so a call on any other would find the zeros."""
    partition = NDArrayPartition(3000, group.workers)
    table, expected = Embedding(3000, 4, device=device), in_main_memory(3000, 4)
    wanted = torch.randint(3000, (5000,), generator=torch.Generator().manual_seed(0))
    source, own = wanted.to(device), partition.get_local_indices(group.rank, device)
    stream = torch.cuda.Stream()

    def late(values):
        result = torch.zeros_like(values)
        stream.synchronize()
        torch.cuda._sleep(50_000_000)
        return result.copy_(values)

    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(2):
            assert sparse_all_to_all_pull(late(source), own, partition).equal(source)
            assert sparse_all_to_all_pull(source, late(own), partition).equal(source)
            assert torch.equal(*sparse_all_to_all_push(source, late(source), partition))
            assert partition.map_to_local(late(source)).equal(source // group.workers)
            assert table(late(source)).cpu().equal(expected(wanted))
            with pytest.raises(covey.RangeError):
                sparse_all_to_all_pull(late(source + 3000), own, partition)


@needs_gpu
def test_an_embedding_in_main_memory_serves_ids_on_a_gpu(device):
    tables = [Embedding(50, 4), Embedding(50, 4, device=device)]
    for table in tables:
        take_step(table, device, 0)
    assert rows_of(tables[0]).equal(rows_of(tables[1]))
