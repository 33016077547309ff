"""The cases of horovod_calls.py. All workers make the same draws, and each uses its own share."""

import copy
import random
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

WARNINGS = ["average", "num_groups", "skip_synchronize"]
FUNCTIONS = """
    allreduce allreduce_ allreduce_async allreduce_async_ grouped_allreduce grouped_allreduce_
    grouped_allreduce_async grouped_allreduce_async_ sparse_allreduce_async allgather
    allgather_async grouped_allgather grouped_allgather_async broadcast broadcast_ broadcast_async
    broadcast_async_ alltoall alltoall_async reducescatter reducescatter_async grouped_reducescatter
    grouped_reducescatter_async poll synchronize join barrier start_timeline stop_timeline
    add_process_set remove_process_set ProcessSet allgather_object broadcast_object
    broadcast_parameters broadcast_optimizer_state DistributedOptimizer SyncBatchNorm
    elastic.TorchState elastic.ElasticSampler
"""
FLOATS = [torch.float16, torch.float32, torch.float64]
SUMMED = [*FLOATS, torch.int32, torch.int64]
MOVED = [*SUMMED, torch.uint8, torch.int8, torch.int16]


class Cases:
    def __init__(self, hvd: Any, sets: list[Any]) -> None:
        self.hvd, self.sets = hvd, sets
        self.draw, self.numbers = random.Random(), np.random.RandomState()
        self.rank, self.size = hvd.rank(), hvd.size()
        self.has_adasum = self.size & (self.size - 1) == 0
        self._notes: list[str] = []

    def all(self, rounds: int) -> Iterator[tuple[str, Callable[[], Any]]]:
        kinds = [self.allreduce] * 3 + [self.allgather, self.broadcast, self.alltoall]
        kinds += [self.reducescatter, self.shuffled, self.sparse, self.objects, self.joined]
        kinds += [self.optimizer, self.optimizer, self.models, self.state, self.sampler]
        yield from ((kind.__name__, kind) for _ in range(rounds) for kind in kinds)
        yield from [("queries", self.queries), ("process sets", self.process_sets)]
        yield from self.refusals().items()

    def take_notes(self) -> str:
        notes, self._notes = self._notes, []
        return " ".join(notes)

    def pick(self, what: str, *choices: Any) -> Any:
        chosen = self.draw.choice(choices)
        self._notes.append(f"{what}={' '.join(str(chosen).split()):.80}")
        return chosen

    def some(self, **choices: list[Any]) -> dict[str, Any]:
        """Each of these arguments is left out half the time."""
        given = [name for name in choices if self.draw.random() < 0.5]
        return {name: self.pick(name, *choices[name]) for name in given}

    def shape(self, least: int = 1) -> list[int]:
        shape = [self.draw.randint(1, 5) for _ in range(self.draw.randint(least, 3))]
        return [9001] if self.draw.random() < 0.03 else shape

    def values(self, dtype: Any, shape: list[int], rows: Any = None) -> Any:
        """This worker's. `rows` has each worker's first size."""
        shapes = [shape if rows is None else [rows[w], *shape[1:]] for w in range(self.size)]
        drawn = [self.numbers.uniform(0 if dtype == torch.uint8 else -6, 6, one) for one in shapes]
        return torch.tensor(drawn[self.rank]).to(dtype)

    def call(self, function: str, tensors: list[Any], *arguments: Any, **options: Any) -> Any:
        """The result, the inputs afterwards, and their gradients if the call has any."""
        process_set = options.get("process_set", self.hvd.global_process_set)
        if not process_set.included():
            return None
        is_grouped = function.startswith("grouped")
        has_gradients = tensors[0].is_floating_point() and not function.endswith(("_", "async"))
        tensors = [
            one.requires_grad_(has_gradients) for one in tensors[: None if is_grouped else 1]
        ]
        result = getattr(self.hvd, function)(
            tensors if is_grouped else tensors[0], *arguments, **options
        )
        if "async" in function:
            while not self.hvd.poll(result):
                time.sleep(0.001)
            result = self.hvd.synchronize(result)
        if has_gradients:
            outputs = [result] if isinstance(result, torch.Tensor) else result[: len(tensors)]
            weights = [torch.arange(one.numel()).view(one.shape) % 3 + self.rank for one in outputs]
            torch.autograd.backward(outputs, [one.to(tensors[0].dtype) for one in weights])
        return result, tensors, [one.grad for one in tensors]

    def common(self) -> dict[str, Any]:
        return self.some(name=["x", "y.z"], process_set=self.sets)

    def scaling(self, function: str) -> dict[str, Any]:
        options = self.some(prescale_factor=[0.5, 0.3, -2], postscale_factor=[0.25, 1.7])
        if not function.endswith(("_", "async")):
            options |= self.some(compression=[self.hvd.Compression.fp16, self.hvd.Compression.none])
        return options

    def allreduce(self) -> Any:
        hvd = self.hvd
        function = self.pick("form", "allreduce", "grouped_allreduce")
        function += self.pick("form", "", "", "_", "_async", "_async_")
        ops = [hvd.Sum, hvd.Average, hvd.Min, hvd.Max, hvd.Product] + [hvd.Adasum] * self.has_adasum
        options = self.some(op=ops) or self.some(average=[True, False])
        options |= self.common() | self.scaling(function)
        dtype = self.pick("dtype", *(FLOATS[1:] if options.get("op") == hvd.Adasum else SUMMED))
        if options.get("op") == hvd.Adasum:
            # Horovod's takes no process set, and no half precision on a CPU.
            options = {key: options[key] for key in options.keys() - {"process_set", "compression"}}
        return self.call(function, [self.values(dtype, self.shape(0)) for _ in range(3)], **options)

    def allgather(self) -> Any:
        function = self.pick("form", "", "grouped_") + "allgather" + self.pick("form", "", "_async")
        dtype = self.pick("dtype", *MOVED)
        rows = [[self.draw.randint(0, 3) + (w == 0) for w in range(self.size)] for _ in range(3)]
        tensors = [self.values(dtype, self.shape(), counts) for counts in rows]
        return self.call(function, tensors, **self.common())

    def broadcast(self) -> Any:
        function = "broadcast" + self.pick("form", "", "_", "_async", "_async_")
        options = self.common()
        root = self.pick("root", *options.get("process_set", self.sets[0]).ranks)
        tensor = self.values(self.pick("dtype", *MOVED), self.shape(0))
        return self.call(function, [tensor], root, **options)

    def alltoall(self) -> Any:
        function, options = self.pick("form", "alltoall", "alltoall_async"), self.common()
        members = len(options.get("process_set", self.sets[0]).ranks)
        splits = self.numbers.randint(0, 4, (self.size, members))
        form = self.pick("splits", "none", "list", "tensor")
        rows = splits[:, 0] * members if form == "none" else splits.sum(1)
        if form != "none":
            own = splits[self.rank].tolist()
            options["splits"] = own if form == "list" else torch.tensor(own, dtype=torch.int32)
        tensor = self.values(self.pick("dtype", *MOVED), self.shape(), rows)
        return self.call(function, [tensor], **options)

    def reducescatter(self) -> Any:
        function = self.pick("form", "reducescatter", "grouped_reducescatter")
        function += self.pick("form", "", "_async")
        options = self.common() | self.scaling(function)
        options |= self.some(op=[self.hvd.Sum, self.hvd.Average])
        dtype = self.pick("dtype", *SUMMED)
        return self.call(function, [self.values(dtype, self.shape()) for _ in range(3)], **options)

    def shuffled(self) -> Any:
        """Each worker starts the calls, and waits for them, in orders of its own."""
        hvd, own = self.hvd, random.Random(self.draw.random() + self.rank)
        starts = [hvd.allreduce_async, hvd.allgather_async, hvd.reducescatter_async]
        calls = [
            (f"call {n}", self.draw.choice(starts), self.draw.choice(self.sets)) for n in range(12)
        ]
        tensors = {name: self.values(torch.float32, self.shape()) for name, *_ in calls}
        handles = [
            (name, start(tensors[name], name=name, process_set=process_set))
            for name, start, process_set in own.sample(calls, len(calls))
            if process_set.included()
        ]
        return {name: hvd.synchronize(one) for name, one in own.sample(handles, len(handles))}

    def sparse(self) -> Any:
        dense = self.values(self.pick("dtype", torch.float32, torch.float64), self.shape())
        tensor = (dense * (dense > 2)).to_sparse(self.draw.randint(1, dense.dim()))
        op, process_set = (
            self.pick("op", self.hvd.Sum, self.hvd.Average),
            self.pick("set", *self.sets),
        )
        if not process_set.included():
            return None
        return self.hvd.sparse_allreduce_async(tensor, "sparse", op, process_set)()

    def objects(self) -> Any:
        mine = {"text": "x" * self.draw.randrange(3000) * self.rank, "rank": (self.rank,)}
        options = self.common()
        process_set = options.get("process_set", self.sets[0])
        root = self.pick("root", *process_set.ranks)
        gathered = self.hvd.allgather_object(mine, **self.some(name=["objects"]))
        return gathered, process_set.included() and self.hvd.broadcast_object(mine, root, **options)

    def joined(self) -> Any:
        hvd, steps = self.hvd, self.draw.sample(range(self.size + 1), self.size)
        op = self.pick("op", hvd.Sum, hvd.Average, hvd.Min, hvd.Max, hvd.Product)
        dtype = self.pick("dtype", *SUMMED)
        tensors = [self.values(dtype, self.shape()) for _ in range(self.size)]
        names = [f"joined {self.draw.random()}" for _ in tensors]
        own = range(steps[self.rank])
        return [hvd.allreduce(tensors[n], name=names[n], op=op) for n in own], hvd.join()

    def model(self, is_sparse: bool = False) -> Any:
        model = torch.nn.Sequential(
            torch.nn.Embedding(6, 3, sparse=is_sparse), torch.nn.Linear(3, 2)
        )
        for parameter in model.double().parameters():
            parameter.data.copy_(self.values(torch.float64, list(parameter.shape)) / 10)
        return model

    def optimizer(self) -> Any:
        hvd, is_sparse = self.hvd, self.pick("sparse", False, False, True)
        model = self.model(is_sparse)
        hvd.broadcast_parameters(model.state_dict(), 0)
        parameters = list(model.parameters())
        ops = [hvd.Sum, hvd.Average] + [hvd.Adasum] * (self.has_adasum and not is_sparse)
        options = self.some(op=ops, backward_passes_per_step=[1, 2, 3])
        options |= self.some(named_parameters=[list(model.named_parameters())])
        is_adasum = options.get("op") == hvd.Adasum
        if not is_adasum:
            options |= self.some(process_set=self.sets, sparse_as_dense=[True])
        options |= {} if is_sparse or is_adasum else self.some(compression=[hvd.Compression.fp16])
        # Horovod's groups need dense gradients, and worker 0 in the set.
        if not is_sparse and 0 in options.get("process_set", self.sets[0]).ranks:
            options |= self.some(groups=[1, 2, [parameters[1:]]]) or self.some(num_groups=[2])
        if options.get("op", hvd.Average) == hvd.Average:
            options |= self.some(gradient_predivide_factor=[2.0, 0.5])
        kinds = [torch.optim.SGD] + [torch.optim.Adam, torch.optim.RMSprop] * (not is_sparse)
        inner = self.pick("kind", *kinds)(parameters, lr=0.05, weight_decay=0.1 * (not is_sparse))
        optimizer = hvd.DistributedOptimizer(inner, **options)
        is_grouped = "groups" in options or "num_groups" in options
        ending = "step" if is_adasum else self.pick("ending", "step", "clip", "twice")
        for _ in range(3):
            optimizer.zero_grad()
            # The second layer is used by some workers, or by none.
            depth = self.draw.choice([2, 1 + self.rank % 2, 1][: 1 if is_grouped else 3])
            for _ in range(options.get("backward_passes_per_step", 1)):
                ids = self.values(torch.int64, [4]).abs()
                model[:depth](ids).square().mean().backward()
            self.step(optimizer, parameters[1:], ending)
        return model.state_dict(), isinstance(optimizer, type(inner))

    def step(self, optimizer: Any, clipped: list[Any], ending: str) -> None:
        if ending != "step":
            optimizer.synchronize()
        if ending != "clip":
            optimizer.step()
            return
        torch.nn.utils.clip_grad_norm_(clipped, 0.1)
        with optimizer.skip_synchronize():
            optimizer.step()

    def trained(self) -> tuple[Any, Any]:
        model = self.model()
        kind = self.pick("kind", torch.optim.Adam, torch.optim.Adagrad)
        optimizer = kind(model.parameters(), lr=0.1 + self.rank)
        model(torch.arange(4)).square().sum().backward()
        optimizer.step()
        return model, optimizer

    def snapshot(self, model: Any, optimizer: Any) -> Any:
        found = model.state_dict(), optimizer.state_dict()["state"], optimizer.param_groups[0]["lr"]
        return copy.deepcopy(found)

    def models(self) -> Any:
        (model, optimizer), root = self.trained(), self.draw.randrange(self.size)
        forms = [model.state_dict(), list(model.named_parameters()), list(model.parameters())]
        self.hvd.broadcast_parameters(self.draw.choice(forms), root)
        self.hvd.broadcast_optimizer_state(optimizer, root, **self.some(model=[model]))
        return self.snapshot(model, optimizer)

    def state(self) -> Any:
        model, optimizer = self.trained()
        state = self.hvd.elastic.TorchState(model, optimizer, batch=self.rank, seen=Seen(self.rank))
        found = []
        for action in ["sync", *self.draw.choices(["commit", "save", "restore", "change"], k=8)]:
            if action == "change":
                state.batch, state.seen = state.batch + 1, Seen(state.seen.count + 2)
                model[1].bias.data += 1
            else:
                getattr(state, action)()
            found.append([action, state.batch, state.seen.count, self.snapshot(model, optimizer)])
            # Horovod goes back to the model from before a sync, until the next commit.
            if action == "sync":
                state.commit()
        return found

    def sampler(self) -> Any:
        samples = range(self.draw.randint(5, 20) * self.size + self.draw.randrange(self.size))
        shuffle, seed = self.pick("shuffle", False, True), self.draw.randrange(9)
        sampler = self.hvd.elastic.ElasticSampler(samples, shuffle, seed)
        sampler.set_epoch(self.draw.randrange(3))
        sampler.record_batch(0, self.draw.randint(1, 3))
        sampler.load_state_dict(sampler.state_dict())
        served = {one for share in self.hvd.allgather_object(list(sampler)) for one in share}
        return len(sampler), len(served), sampler.state_dict(), shuffle or list(sampler)

    def queries(self) -> Any:
        names = "rank size local_rank local_size cross_rank cross_size is_initialized mpi_built"
        names += " mpi_enabled gloo_enabled ddl_built ccl_built rocm_built mpi_ops.is_homogeneous"
        return [eval(f"{name}()", vars(self.hvd)) for name in names.split()]

    def process_sets(self) -> Any:
        hvd, one = self.hvd, self.hvd.ProcessSet([self.size - 1])
        found = [one.size(), one.rank(), one.included(), str(one), hvd.remove_process_set(one)]
        found += [hvd.add_process_set(one) is one, str(one), one.size(), str(self.sets[0])]
        found += [one.included() and one.rank(), hvd.remove_process_set(self.sets[0])]
        found += [one.included() and hvd.barrier(one)]
        return [*found, hvd.remove_process_set(one), one.process_set_id]

    def refusals(self) -> dict[str, Callable[[], Any]]:
        """Horovod raises an error for each."""
        hvd, odd, size, ones = self.hvd, self.rank % 2, self.size, torch.ones
        mixed = ones(size).to([torch.int32, torch.float32][odd])
        pair = [ones(1, requires_grad=True) for _ in range(2)]

        def wrap(**options: Any) -> Any:
            return hvd.DistributedOptimizer(torch.optim.SGD(pair, lr=1), **options)

        def beside_join(function: Any, *arguments: Any) -> Any:
            """The last worker joins. With any other, Horovod's allgather corrupts its memory."""
            try:
                return self.rank < size - 1 and function(ones(size), *arguments, name="joined")
            finally:
                hvd.join()

        def twice() -> None:
            handles = []
            for turn in (0, 1):
                if (self.rank > 0) == turn:
                    handles.append(hvd.allreduce_async(ones(1), name="twice"))
                if turn == self.rank == 0:
                    found = outcome_of(lambda: hvd.allreduce_async(ones(1), name="twice"))
                    handles.append(found)
                hvd.broadcast(ones(1), 0, name=f"turn {turn}")
            hvd.synchronize(handles[0])
            if self.rank == 0:
                raise handles[1]

        def after_backward(then: Callable[[Any], Any]) -> None:
            # New ones, since the hooks of earlier optimisers would send their gradients too.
            pair[:] = [ones(1, requires_grad=True) for _ in pair]
            optimizer = wrap()
            try:
                (pair[0] + pair[1]).backward()
                then(optimizer)
            finally:
                optimizer.step()

        return {
            "unequal shapes": lambda: hvd.allreduce(ones(2, 3).view(-1, 2 + odd)),
            "unequal types": lambda: hvd.allreduce(mixed),
            "unequal ops": lambda: hvd.allreduce(ones(1), op=[hvd.Min, hvd.Max][odd]),
            "unequal factors": lambda: hvd.allreduce(ones(1), prescale_factor=1.0 + odd),
            "unequal rows": lambda: hvd.allgather(ones(1, 1 + odd)),
            "unequal types to gather": lambda: hvd.allgather(mixed),
            "unequal roots": lambda: hvd.broadcast(ones(1), odd),
            "unequal shapes to broadcast": lambda: hvd.broadcast(ones(1 + odd), 0),
            "unequal types to deal": lambda: hvd.alltoall(mixed),
            "unequal rows to deal": lambda: hvd.alltoall(ones(size, 1 + odd)),
            "unequal shapes to scatter": lambda: hvd.reducescatter(ones(size + odd)),
            "no such root": lambda: hvd.broadcast(ones(1), size),
            "op and average": lambda: hvd.allreduce(ones(1), average=True, op=hvd.Sum),
            "uneven rows": lambda: hvd.alltoall(ones(size + 1)),
            "splits too large": lambda: hvd.alltoall(ones(1), [1] * size),
            "splits too many": lambda: hvd.alltoall(ones(9), [1] * (size + 1)),
            "splits of floats": lambda: hvd.alltoall(ones(size), ones(size)),
            "scalar to scatter": lambda: hvd.reducescatter(ones(())),
            "minimum to scatter": lambda: hvd.reducescatter(ones(size), op=hvd.Min),
            "outside the set": lambda: hvd.allreduce(ones(1), process_set=self.sets[2]),
            "place outside the set": lambda: self.sets[2].rank(),
            "duplicate set": lambda: hvd.add_process_set([0]),
            "set of floats": lambda: hvd.ProcessSet([0.5]),
            "duplicate name": twice,
            "unknown handle": lambda: (hvd.synchronize(9999), hvd.poll(9999)),
            "allgather beside a join": lambda: beside_join(hvd.allgather),
            "broadcast beside a join": lambda: beside_join(hvd.broadcast, 0),
            "alltoall beside a join": lambda: beside_join(hvd.alltoall),
            "reducescatter beside a join": lambda: beside_join(hvd.reducescatter),
            "equal parameter names": lambda: bool(
                wrap(named_parameters=[("x", one) for one in pair])
            ),
            "unnamed parameter": lambda: bool(wrap(named_parameters=[("x", pair[0])])),
            "names without pairs": lambda: wrap(named_parameters=pair),
            "parameter in two groups": lambda: wrap(groups=[pair, pair]),
            "negative groups": lambda: wrap(groups=-1),
            "no passes": lambda: wrap(backward_passes_per_step=0),
            "predivided sum": lambda: wrap(op=hvd.Sum, gradient_predivide_factor=2.0),
            "parameters of no kind": lambda: hvd.broadcast_parameters(3, 0),
            "strided tensor": lambda: hvd.allreduce(ones(2, 2).t()),
            "other type": lambda: hvd.allreduce(ones(1).bfloat16()),
            "scalar to gather": lambda: hvd.synchronize(hvd.allgather_async(ones(()))),
            "Adasum of any count": lambda: hvd.allreduce(ones(1), op=hvd.Adasum),
            "batch norm on a CPU": lambda: hvd.SyncBatchNorm(1)(ones(2, 1)),
            "L-BFGS": lambda: hvd.broadcast_optimizer_state(torch.optim.LBFGS(pair), 0),
            "early zero_grad": lambda: after_backward(lambda optimizer: optimizer.zero_grad()),
            "extra pass": lambda: after_backward(lambda _: (pair[0] + pair[1]).backward()),
        }


class Seen:
    def __init__(self, count: int) -> None:
        self.count = count


def outcome_of(work: Callable[[], Any]) -> Any:
    try:
        return work()
    except ValueError as error:
        return error
