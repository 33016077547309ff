"""Horovod's names, with Horovod's results."""

import copy
import importlib
import json
import random

import pytest
import torch
from torch.testing import assert_close

import covey.horovod as hvd

NAMES = """
    Adasum Average Compression DistributedOptimizer HorovodInternalError Max Min ProcessSet Product
    Sum SyncBatchNorm add_process_set allgather allgather_async allgather_object allreduce
    allreduce_ allreduce_async allreduce_async_ alltoall alltoall_async barrier broadcast broadcast_
    broadcast_async broadcast_async_ broadcast_object broadcast_optimizer_state broadcast_parameters
    ccl_built cross_rank cross_size cuda_built ddl_built elastic global_process_set gloo_built
    gloo_enabled grouped_allgather grouped_allgather_async grouped_allreduce grouped_allreduce_
    grouped_allreduce_async grouped_allreduce_async_ grouped_reducescatter
    grouped_reducescatter_async init is_homogeneous is_initialized join local_rank local_size
    mpi_built mpi_enabled mpi_threads_supported nccl_built poll rank reducescatter
    reducescatter_async remove_process_set rocm_built shutdown size sparse_allreduce_async
    start_timeline stop_timeline synchronize
"""
IMPORTS = {
    "": NAMES,
    ".torch": NAMES + "mpi_ops",
    ".torch.mpi_ops": "allreduce_async_ synchronize Average",
    ".torch.compression": "Compression Compressor FP16Compressor NoneCompressor",
    ".torch.functions": "broadcast_object broadcast_parameters",
    ".torch.optimizer": "DistributedOptimizer",
    ".torch.sync_batch_norm": "SyncBatchNorm",
    ".torch.elastic": "run TorchState ElasticSampler",
    ".torch.elastic.sampler": "ElasticSampler",
    ".torch.elastic.state": "StateHandler get_handler_registry set_handler_registry",
    ".common.elastic": "State ObjectState",
    ".common.exceptions": "HorovodInternalError HostsUpdatedInterrupt",
    ".common.process_sets": "ProcessSet global_process_set add_process_set",
    ".common.util": "gpu_available mpi_built",
}
DTYPES = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
DTYPES += [torch.half, torch.bfloat16, torch.float, torch.double, torch.cfloat]


def test_every_name_of_horovods_is_there():
    for path, names in IMPORTS.items():
        module = importlib.import_module(f"covey.horovod{path}")
        assert [name for name in names.split() if not hasattr(module, name)] == []


def test_the_queries_describe_the_group(group):
    hvd.init()
    assert hvd.is_initialized() and hvd.is_homogeneous() and hvd.mpi_built() and hvd.gloo_built()
    assert (hvd.gloo_enabled(), hvd.mpi_enabled()) == (group._has_torch, not group._has_torch)
    hvd.shutdown()
    assert not hvd.is_initialized()


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int64, torch.half, torch.float, torch.double])
def test_allreduce_has_each_operation(device, dtype):
    everyone = (torch.arange(14).view(7, 2) % 3 + torch.arange(hvd.size())[:, None, None]).to(
        device
    )
    mine = everyone[hvd.rank()].to(dtype).t()
    for op, expected in [
        (hvd.Sum, everyone.sum(0)),
        (hvd.Average, everyone.sum(0) / hvd.size()),
        (hvd.Min, everyone.amin(0)),
        (hvd.Max, everyone.amax(0)),
        (hvd.Product, everyone.prod(0)),
    ]:
        assert_close(hvd.allreduce(mine, op=op, name="x"), expected.to(dtype).t())
    assert_close(mine, everyone[hvd.rank()].to(dtype).t())


def test_allreduce_scales_compresses_and_works_in_place(device):
    third = torch.tensor(1 / 3, device=device)
    assert hvd.allreduce(third, compression=hvd.Compression.fp16).item() == pytest.approx(
        third.half().item(), abs=3e-4
    )
    values = torch.ones(2, device=device)
    with pytest.warns(DeprecationWarning, match="average"):
        hvd.allreduce_(values, average=False, prescale_factor=2, postscale_factor=3)
    assert values.tolist() == [6 * hvd.size()] * 2


def test_allgather_and_broadcast_carry_gradients(device):
    mine = torch.full((hvd.rank(), 2), 1.0 * hvd.rank(), device=device, requires_grad=True)
    found = hvd.allgather(mine)
    assert found[:, 0].tolist() == [w for w in range(hvd.size()) for _ in range(w)]
    (found * found).sum().backward()
    assert_close(mine.grad, 2 * mine)
    one = torch.tensor(1.0 + hvd.rank(), device=device, requires_grad=True)
    (3 * hvd.broadcast(one, 0) + hvd.allreduce(one, op=hvd.Sum)).backward()
    assert one.grad == 3 * (hvd.rank() == 0) + hvd.size()


def test_objects_parameters_and_optimizers_travel():
    root = hvd.size() - 1
    assert hvd.broadcast_object({"from": hvd.rank()}, root) == {"from": root}
    assert hvd.allgather_object("x" * hvd.rank()) == ["x" * w for w in range(hvd.size())]
    torch.manual_seed(hvd.rank())
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))
    optimizer = torch.optim.Adam(model.parameters(), lr=1 + hvd.rank())
    if hvd.rank() == root:
        model(torch.rand(3, 2)).square().sum().backward()
        optimizer.step()
    expected = hvd.broadcast_object(
        copy.deepcopy((model.state_dict(), optimizer.state_dict())), root
    )
    hvd.broadcast_parameters(model.state_dict(), root_rank=root)
    hvd.broadcast_optimizer_state(optimizer, root_rank=root)
    assert_close(model.state_dict(), expected[0])
    assert_close(optimizer.state_dict()["state"], expected[1]["state"])
    assert optimizer.param_groups[0]["lr"] == hvd.size()
    assert (hvd.cross_rank(), hvd.cross_size(), hvd.local_size()) == (0, 1, hvd.size())


@pytest.mark.parametrize("dtype", DTYPES)
def test_random_shapes_of_each_type_are_moved_and_added(device, dtype):
    draw, rank, size = random.Random(str(dtype)), hvd.rank(), hvd.size()
    torch.manual_seed(0)
    tail, root = [draw.choice([0, 1, 2, 3, 3]) for _ in range(draw.randrange(3))], size // 2
    splits = torch.randint(3, (size, size), dtype=torch.int32)
    varied = [torch.randint(5, [int(row.sum()), *tail]).to(device, dtype) for row in splits]
    equal = torch.randint(5, [size, draw.randrange(8), *tail]).to(device, dtype)
    total = equal.sum(0).to(dtype)
    handles = [
        hvd.grouped_allgather_async([varied[rank], equal[rank]]),
        hvd.alltoall_async(varied[rank], splits[rank]),
        hvd.broadcast_async(equal[rank], root),
        hvd.grouped_reducescatter_async([equal[rank]] * 2, op=hvd.Sum),
        hvd.grouped_allreduce_async_([equal[rank].clone(), varied[0].clone()], op=hvd.Sum),
    ]
    received = [rows.split(row.tolist())[rank] for rows, row in zip(varied, splits, strict=True)]
    assert_close(
        [hvd.synchronize(handle) for handle in handles],
        [
            (torch.cat(varied), torch.cat(list(equal))),
            (torch.cat(received), splits[:, rank]),
            equal[root],
            (total.tensor_split(size)[rank],) * 2,
            (total, (varied[0] * size).to(dtype)),
        ],
    )


def test_large_tensors_go_in_shares(device):
    values = torch.arange(100_001.0, device=device)
    assert hvd.allreduce(values + hvd.rank(), op=hvd.Min).equal(values)
    assert hvd.broadcast(values + hvd.rank(), hvd.size() - 1).equal(values + hvd.size() - 1)
    assert hvd.broadcast_object(b"x" * 300_001 * (hvd.rank() == 0)) == b"x" * 300_001


def test_integers_are_scaled_in_double_precision_and_rounded_towards_zero():
    values = torch.tensor([2**40 + 1, -7])
    assert hvd.allreduce(values, prescale_factor=0.5).tolist() == [2**39, -3]
    assert hvd.allreduce(values, postscale_factor=0.5).tolist() == [2**39, -3]
    assert hvd.allreduce(torch.tensor(2**60 + 1)).item() == 2**60 + 1


def test_grouped_calls_alltoall_and_reducescatter_carry_gradients(device):
    rank, size = hvd.rank(), hvd.size()
    one, two = (torch.ones(size + 1, 2, device=device, requires_grad=True) for _ in range(2))

    def gradients(*results):
        return torch.autograd.grad(sum(results).sum() * (rank + 1), (one, two), allow_unused=True)

    mean, full = (size + 1) / 2, torch.ones(size + 1, 2, device=device)
    assert_close(
        gradients(*hvd.grouped_allreduce([one, two], op=hvd.Sum)), [full * mean * size] * 2
    )
    assert_close(gradients(*hvd.grouped_allgather([one, two])), [full * mean] * 2)
    sent = gradients(hvd.alltoall(one, [1] * size)[0].mul_(1))[0]
    assert sent[:, 0].tolist() == [*range(1, size + 1), 0]
    scattered = gradients(hvd.reducescatter(one, op=hvd.Sum, postscale_factor=2))[0]
    assert scattered[:, 0].tolist() == [2 * size * owner for owner in [1, *range(1, size + 1)]]


def test_results_are_tensors_of_their_own_in_any_mode():
    with torch.inference_mode():
        values = torch.ones(3)
        assert hvd.allreduce_(values, op=hvd.Sum).tolist() == [hvd.size()] * 3
    results = [*hvd.grouped_allreduce([values, values]), hvd.broadcast(values, 0)]
    assert len({one.untyped_storage().data_ptr() for one in [values, *results]}) == 4


def test_a_sparse_allreduce_has_everyones_entries(device):
    everyone = (torch.eye(hvd.size() + 1)[1:, :, None] * torch.tensor([1.0, 2])).to(device)
    everyone[0] = 0
    for op, expected in [(hvd.Sum, everyone.sum(0)), (hvd.Average, everyone.mean(0))]:
        wait = hvd.sparse_allreduce_async(everyone[hvd.rank()].to_sparse(), "sparse", op)
        assert_close(wait().to_dense(), expected)


def adasum(rows):
    if len(rows) == 1:
        return rows[0]
    half = 2 ** ((len(rows) - 1).bit_length() - 1)
    a, b = adasum(rows[:half]), adasum(rows[half:])
    return (1 - a @ b / (2 * a @ a)) * a + (1 - a @ b / (2 * b @ b)) * b


def test_adasum_combines_each_tensor_by_itself(device):
    torch.manual_seed(0)
    drawn = [torch.randn(hvd.size(), count).double().to(device) for count in (2, 9, 5)]
    mine = [rows[hvd.rank()] for rows in drawn]
    zeros, unit = torch.zeros_like(mine[0]), torch.eye(hvd.size(), device=device)[hvd.rank()]
    found = hvd.grouped_allreduce([*mine, zeros, unit, drawn[1][0]], op=hvd.Adasum)
    assert_close(found, [*map(adasum, drawn), zeros, torch.ones_like(unit), drawn[1][0]])


@pytest.mark.parametrize("options", [{}, {"momentum": None, "affine": False}])
def test_batch_norm_uses_the_whole_batch_of_unequal_shares(device, options):
    torch.manual_seed(0)
    rank, size = hvd.rank(), hvd.size()
    counts = [3, *range(size - 1)]
    whole = (100 + torch.randn(sum(counts), 2, 3)).double().to(device).requires_grad_()
    mine, weights = whole.detach().split(counts)[rank].requires_grad_(), torch.randn_like(whole)
    plain, synced = (
        kind(2, **options).to(device, torch.double)
        for kind in (torch.nn.BatchNorm1d, hvd.SyncBatchNorm)
    )
    for _ in range(2):
        expected, found = plain(whole), synced(mine)
        (expected * weights).sum().backward()
        (found * weights.split(counts)[rank]).sum().backward()
    assert_close(found, expected.split(counts)[rank])
    assert_close(mine.grad, whole.grad.split(counts)[rank])
    assert_close(synced.state_dict(), plain.state_dict())
    for own, theirs in zip(synced.parameters(), plain.parameters(), strict=True):
        assert_close(hvd.allreduce(own.grad, op=hvd.Sum), theirs.grad)
    assert_close(synced.eval()(whole), plain.eval()(whole))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda x: hvd.allreduce(x, average=True, op=hvd.Sum), "not both"),
        (lambda x: hvd.allreduce(x, op=9), "op is 9"),
        (lambda x: hvd.allreduce(x.long(), op=hvd.Adasum), "Adasum does not take"),
        (lambda x: hvd.allreduce(x.cfloat(), op=hvd.Min), "Min does not take"),
        (lambda x: hvd.allreduce_(x.expand(2, -1)), "expanded"),
        (lambda x: hvd.grouped_allreduce([]), "at least one"),
        (lambda x: hvd.broadcast(x, hvd.size()), "root_rank"),
        (lambda x: hvd.reducescatter(x[0]), "without dimensions"),
        (lambda x: hvd.reducescatter(x, op=hvd.Adasum), "Average or Sum"),
        (lambda x: hvd.alltoall(x, [9] * hvd.size()), "cannot have the splits"),
        (lambda x: hvd.alltoall(x, torch.ones(hvd.size())), "integers"),
        (lambda x: hvd.allgather(x, process_set=hvd.ProcessSet([0])), "not registered"),
        (lambda x: hvd.poll(-1), "unknown"),
    ],
)
def test_bad_arguments_are_refused(call, cause):
    with pytest.raises(ValueError, match=cause):
        call(torch.ones(2))


def test_a_timeline_has_a_row_for_each_name(tmp_path):
    hvd.start_timeline(tmp_path / "timeline.json", mark_cycles=True)
    hvd.allreduce(torch.ones(1), name="loss")
    hvd.stop_timeline()
    assert (tmp_path / "timeline.json").exists() == (hvd.rank() == 0)
    if hvd.rank() == 0:
        events = json.loads((tmp_path / "timeline.json").read_text())
        assert {"CYCLE_START", "NEGOTIATE_ALLREDUCE", "ALLREDUCE"} < {one["name"] for one in events}
        assert {"name": "allreduce.loss"} in [one.get("args") for one in events]
