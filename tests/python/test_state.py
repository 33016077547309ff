"""The state in one process: values, rollback and checkpoints."""

import argparse
import collections
import dataclasses
import gc
import multiprocessing
import random
import signal
import time

import numpy as np
import pytest
import torch
from driver import events

import covey
from covey import _codec


def round_trip(value):
    encoding = _codec.Encoding({"value": value})
    room = np.full(encoding.size, 255, np.uint8)
    encoding.write(room)
    return _codec.decode(room, "here")[0]["value"], room


def random_value(draw, depth=0):
    shape = [draw.randrange(4) for _ in range(draw.randrange(3))]
    numbers = np.random.default_rng(draw.randrange(99)).integers(100, size=shape)
    dtype = draw.choice([torch.bfloat16, torch.bool, torch.int16, torch.complex64, torch.float64])
    leaves = [None, True, -(2**80), 0.1, float("inf"), "é\0\ud800", b"\xff\0", b"", np.float32(0.1)]
    leaves += [np.asarray(numbers.astype(draw.choice(["i1", ">f8", "?", "U3", "M8[s]"])).T)]
    leaves += [torch.tensor(numbers).to(dtype).permute(list(range(len(shape)))[::-1])]
    if depth == 3 or draw.random() < 0.4:
        return draw.choice(leaves)
    items = [random_value(draw, depth + 1) for _ in range(draw.randrange(4))]
    keyed = dict(zip([(1, "a"), 2, "3"], items, strict=False))
    containers = [items, tuple(items), collections.deque(items, 7), {1}, frozenset("a")]
    return draw.choice(
        [*containers, keyed, collections.OrderedDict(keyed), collections.Counter("ab")]
    )


@pytest.mark.parametrize("seed", range(4))
def test_any_plain_value_comes_back_as_it_was(seed):
    draw = random.Random(seed)
    for _ in range(100):
        value = random_value(draw)
        assert repr(round_trip(value)[0]) == repr(value)


def test_bytes_that_are_no_state_are_refused_and_build_no_object():
    room = round_trip([np.arange(3), torch.ones(2)])[1]
    for old, new in [
        (b'"<i8"', b'"|O8"'),
        (b'"list"', b'"eval"'),
        (b"[3]", b"[-3"),
        (b"[2]", b"[9]"),
    ]:
        damaged = np.frombuffer(room[:-40].tobytes().replace(old, new), np.uint8)
        with pytest.raises(covey.InputError, match="here: damaged"):
            _codec.decode(damaged, "here")
    later = np.frombuffer(room.tobytes().replace(b'"version": 2', b'"version": 3'), np.uint8)
    with pytest.raises(covey.MismatchError, match="later Covey"):
        _codec.decode(later, "here")


def test_a_value_that_cannot_be_saved_is_named():
    loop = []
    loop.append(loop)
    for value, message in [
        ({"a": [1, print]}, r"state\.value\['a'\]\[1\] is a builtin"),
        (np.array([None]), "array of object"),
        (loop, "holds itself"),
        (torch.nn.LazyLinear(3), "pass a batch"),
    ]:
        with pytest.raises(TypeError, match=message):
            covey.State(value=value).sync()
    with pytest.raises(covey.ArgumentError, match='named "commit"'):
        covey.State(commit=1)
    with pytest.raises(covey.ArgumentError, match="must be synced"):
        covey.State().commit()


@dataclasses.dataclass
class Tally:
    best: float = 0


def test_restore_writes_into_the_objects_that_were_committed():
    history, weights, rows = [1], np.zeros(2), np.arange(4.0)
    tally, flags = Tally(), argparse.Namespace(rate=1)
    state = covey.State(history=history, weights=weights, tally=tally, flags=flags, step=0)
    state.sync()
    history.append(2)
    state.step = 1
    state.commit()
    history.append(3)
    weights += 1
    state.weights, state.step, state.extra, tally.best, flags.rate = rows[2:], 2, 5, 1, 2
    state.restore()
    assert (history, state.step, tally.best, flags.rate) == ([1, 2], 1, 0, 1)
    assert state.weights is weights and weights.tolist() == [0, 0]
    assert rows.tolist() == [0, 1, 2, 3]
    assert not hasattr(state, "extra")


def trainer(folder, width=3, samples=23):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(2, width), torch.nn.BatchNorm1d(width))
    optimizer = torch.optim.AdamW(model.parameters())
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=30)
    sampler = covey.BatchSampler(samples, 5)
    parts = {"model": model, "optimizer": optimizer, "scheduler": scheduler, "sampler": sampler}
    return covey.State(folder=folder, **parts, trained=[], epochs_ended=0)


@covey.run
def train(state, steps):
    while state.sampler.epoch < 2:
        for ids in state.sampler.indices():
            if len(state.trained) == steps:
                return
            x = torch.tensor(np.stack([ids, ids % 3], 1)).float()
            state.model(x).sin().sum().backward()
            state.optimizer.step()
            state.optimizer.zero_grad()
            state.scheduler.step()
            state.trained.append(ids.tolist())
            state.commit()
        state.epochs_ended += 1


@pytest.mark.parametrize("steps", range(11))
def test_a_resume_at_any_position_equals_an_unbroken_run(memory_path, steps):
    whole, resumed = trainer(None), trainer(memory_path)
    train(whole, -1)
    train(trainer(memory_path), steps)
    train(resumed, -1)
    assert (resumed.trained, resumed.epochs_ended) == (whole.trained, 2)
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), rtol=0, atol=0)


def test_another_runs_checkpoint_is_refused_and_kept(memory_path):
    train(trainer(memory_path), 3)
    with pytest.raises(covey.MismatchError, match=r'(?s)"model" does not fit.*size mismatch'):
        train(trainer(memory_path, width=4), 5)
    with pytest.raises(covey.MismatchError, match="samples was 23 and is now 24"):
        train(trainer(memory_path, samples=24), 5)
    with pytest.raises(covey.MismatchError, match='has no "other"'):
        covey.State(folder=memory_path, other=1).sync()
    gc.collect()
    state = trainer(memory_path)
    state.sync()
    assert len(state.trained) == 3


def test_a_damaged_checkpoint_gives_way_to_the_one_before(memory_path):
    train(trainer(memory_path), 2)
    train(trainer(memory_path), 4)
    newest = max((memory_path / "checkpoints").glob("*.data"))
    newest.write_bytes(newest.read_bytes()[:-1])
    state = trainer(memory_path)
    with pytest.warns(RuntimeWarning, match="trying the checkpoint before"):
        state.sync()
    assert len(state.trained) == 2


def test_an_error_in_the_program_saves_the_last_commit(memory_path):
    @covey.run
    def fails(state):
        state.step = 7
        state.commit(torch.ones((), requires_grad=True))
        state.step = 8
        raise KeyError

    with pytest.raises(KeyError):
        fails(covey.State(folder=memory_path, step=0))
    state = covey.State(folder=memory_path, step=0)
    state.sync()
    assert state.step == 7
    assert events(memory_path, "step")[0]["loss"] == 1


def test_a_second_run_keeps_what_came_after_the_last_commit():
    @covey.run
    def add(state):
        state.total += 1
        return state.total

    state = covey.State(total=0)
    assert [add(state), add(state)] == [1, 2]


def test_tensors_inside_containers_are_restored_in_place():
    weight, mean = torch.nn.Parameter(torch.zeros(2)), np.zeros(2)
    state = covey.State(parts={"w": [1, (weight,)]}, flags=argparse.Namespace(mean=mean))
    state.sync()
    for ending in [state.commit, state.restore]:
        weight.detach().add_(1)
        mean += 1
        ending()
    assert state.parts["w"][1][0] is weight and state.flags.mean is mean
    assert weight.tolist() == mean.tolist() == [1, 1]


def test_values_that_began_as_one_come_back_apart(tmp_path):
    def start():
        model, zero = torch.nn.Linear(1, 1, bias=False), torch.zeros(1)
        values = {"best": model.state_dict(), "model": model, "pair": [zero, zero]}
        return covey.State(folder=tmp_path, **values)

    def train(state):
        state.best, state.pair[1] = {"weight": torch.tensor([[7.0]])}, torch.ones(1)
        torch.nn.init.constant_(state.model.weight, 3)
        state.commit()

    covey.run(train)(start())
    state = start()
    state.sync()
    found = [state.best["weight"], state.model.weight, *state.pair]
    assert [tensor.item() for tensor in found] == [7, 3, 0, 1]


def test_an_object_that_a_restart_would_lack_is_refused():
    state = covey.State(step=0)
    state.sync()
    state.average = torch.nn.Linear(1, 1)
    with pytest.raises(covey.ArgumentError, match='"average" came or went'):
        state.commit()


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_forked_process_can_be_terminated():
    def train(_):
        context = multiprocessing.get_context("fork")
        started = context.Event()
        child = context.Process(target=lambda: (started.set(), time.sleep(20)))
        child.start()
        started.wait()
        child.terminate()
        child.join()
        return child.exitcode

    assert covey.run(train)(covey.State()) == -signal.SIGTERM
