"""Horovod's states and its sampler."""

import collections
import copy
import pickle
import random
import threading
from pathlib import Path

import numpy as np
import pytest
import torch

import covey
import covey.horovod as hvd
from covey import _state
from covey.horovod.common.exceptions import HostsUpdatedInterrupt
from covey.horovod.elastic._packing import Packer
from covey.horovod.torch.elastic import state as handlers


class Meter:
    def __init__(self, total=0):
        self.total, self.seen = total, torch.zeros(2)


class Counting(hvd.elastic.State):
    """Does everything itself."""

    def __init__(self, count):
        super().__init__(hvd.broadcast_object, hvd.rank)
        self.count = self._saved = count

    def save(self):
        self._saved = self.count

    def restore(self):
        self.count = self._saved

    def sync(self):
        self.count = self._bcast_object(self.count)


class Adding(handlers.StateHandler):
    """Lets each worker have a total of its own, and adds them up in a sync."""

    def save(self):
        self.saved = copy.copy(self.value)

    def restore(self):
        self.value.total = self.saved.total

    def sync(self):
        self.value.total = sum(hvd.allgather_object(self.value.total))


@pytest.fixture
def resuming(monkeypatch, shared_path):
    """Runs a function with a new state in one folder, as if the program had started again."""
    monkeypatch.setattr(_state, "default_folder", lambda: shared_path)
    monkeypatch.setattr(_state, "_torchruns_folder", lambda: None)
    return lambda state, body=id: hvd.elastic.run(body)(state)


@pytest.mark.parametrize("samples", [0, 1, 10, 12, 9001])
def test_the_sampler_pads_the_tail_and_skips_what_was_recorded(samples):
    sampler = hvd.elastic.ElasticSampler(range(samples), seed=3)
    shares = hvd.allgather_object(list(sampler))
    assert {len(share) for share in shares} == {len(sampler)} == {-(-samples // hvd.size())}
    assert {one for share in shares for one in share} == set(range(samples))
    sampler.record_batch(0, 2)
    sampler.load_state_dict(sampler.state_dict())
    rest = {one for share in hvd.allgather_object(list(sampler)) for one in share}
    assert rest == set(range(samples)) - {one for share in shares for one in share[:2]}
    sampler.set_epoch(1)
    assert len(sampler) == len(shares[0])
    assert samples < 10 or list(sampler) != shares[hvd.rank()]


def test_the_state_tracks_its_arguments_alone():
    model = torch.nn.Linear(1, 1)
    state = hvd.elastic.TorchState(model, batch=hvd.rank(), folder="a value")
    state.sync()
    weight = model.weight.item()
    assert hvd.allgather_object((weight, state.batch)) == [(weight, 0)] * hvd.size()
    state.batch, state.note = 4, print
    state.commit()
    state.batch = 5
    torch.nn.init.zeros_(model.weight)
    state.check_host_updates()
    state.restore()
    assert (state.batch, state.note, state.folder) == (4, print, "a value")
    assert model.weight.item() == weight


def test_a_save_is_this_workers_alone_and_the_first_is_made_at_the_start():
    state = hvd.elastic.ObjectState(hvd.broadcast_object, hvd.rank, items=[hvd.rank()], progress=0)
    state.items.append(9)
    state.restore()
    assert state.items == [hvd.rank()]
    state.sync()
    state.progress = hvd.rank()
    if hvd.rank() == 0:
        state.save()
    state.progress = 5
    state.restore()
    assert (state.items, state.progress) == ([0], 0)
    state.progress = 6
    state.commit()
    state.restore()
    assert state.progress == 6


def test_a_model_that_is_assigned_is_saved():
    state = hvd.elastic.TorchState(torch.nn.Linear(1, 1))
    state.sync()
    state.model = other = torch.nn.Linear(1, 1)
    weight = other.weight.item()
    torch.nn.init.zeros_(other.weight)
    state.restore()
    assert state.model is other and other.weight.item() == weight


def ordinary_state(**more):
    parts = [torch.nn.Linear(1, 1)]
    values = {"meter": Meter(hvd.rank()), "parts": parts, "draw": random.Random(1), "best": None}
    return hvd.elastic.TorchState(**values, **more, table=collections.OrderedDict(f=lambda: 4))


def test_ordinary_objects_are_synced_restored_in_place_and_resumed(resuming):
    first = ordinary_state()
    meter, layer = first.meter, first.parts[0]

    def change(state):
        assert meter.total == 0
        meter.total, state.best = 3, Path("best.pt")
        meter.seen += 1
        torch.nn.init.ones_(layer.weight)
        state.commit()
        meter.total, state.best = 4, None
        torch.nn.init.zeros_(layer.weight)
        drawn = state.draw.random()
        state.restore()
        assert state.meter is meter and state.parts[0] is layer and state.draw.random() == drawn

    resuming(first, change)
    resuming(second := ordinary_state())
    for state in (first, second):
        assert (state.meter.total, state.meter.seen.tolist()) == (3, [1, 1])
        assert (state.best, state.table["f"]()) == (Path("best.pt"), 4)
        assert state.parts[0].weight == 1
    with pytest.raises(covey.MismatchError, match='no "other"'):
        resuming(ordinary_state(other=0))


def test_a_checkpoint_can_name_no_code_that_the_program_did_not_start_with():
    state = hvd.elastic.TorchState(value=None)
    state.sync()
    for value, cause in [(print, "needs builtins:print"), (threading.Lock(), "cannot pickle")]:
        state.value = value
        with pytest.raises(TypeError, match=rf"state.value .*{cause}"):
            state.save()
    for stored in [(pickle.dumps(print), []), Packer().pack("value", random.Random, None)]:
        with pytest.raises(covey.MismatchError, match="does not have"):
            Packer().unpack("value", stored, None)


def test_a_state_of_the_programs_own_is_restored_by_it_and_resumed(resuming):
    calls = []

    def train(state):
        calls.append(state.count)
        state.count += 1
        if len(calls) == 1:
            state.commit()
            state.count = 9
            raise hvd.HorovodInternalError
        if len(calls) == 2:
            raise HostsUpdatedInterrupt(False)
        if len(calls) == 3 and hvd.rank() == hvd.size() - 1:
            state.on_hosts_updated(1, None)
        state.commit()

    state = Counting(hvd.rank())
    state.register_reset_callbacks([lambda: resets.append(state.count)])
    resets = []
    resuming(state, train)
    assert (calls, resets) == ([0, 1, 2, 3], [1, 2, 3])
    assert resuming(Counting(0), lambda state: state.count) == 4


def test_a_registered_handler_takes_care_of_its_type():
    before = handlers.get_handler_registry()
    handlers.set_handler_registry([(Meter, Adding), *before])
    state = hvd.elastic.TorchState(meter=Meter(1), batch=hvd.rank())
    handlers.set_handler_registry(before)
    state.sync()
    assert (state.meter.total, state.batch) == (hvd.size(), 0)
    state.meter = Meter(hvd.rank())
    state.meter.total = state.batch = 9
    state.restore()
    assert (state.meter.total, state.batch) == (hvd.rank(), 0)


def test_a_state_holds_a_generator_and_values_named_like_its_hooks():
    state = hvd.elastic.ObjectState(draws=np.random.default_rng(0), save=True, reset=3)
    state.sync()
    state.commit()
    first = state.draws.random()
    state.restore()
    assert (state.draws.random(), state.save, state.reset) == (first, True, 3)
