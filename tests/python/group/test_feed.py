"""The workers of a Lightning or Transformers run find out if their loaders differ."""

import random

import pytest
import torch
from torch.utils.data import DataLoader

import covey
from covey._frameworks.feed import Epoch, Feed
from covey._frameworks.settings import Settings


def first_step(loader):
    if covey.init().workers == 1:
        pytest.skip("it takes several workers")
    feed = Feed(Settings(None, torch.get_num_threads(), 1, None), 0)
    work = next(feed.steps(loader, [loader], Epoch(0, 0, 4)))
    return feed.results(work, [batch.tolist() for batch in work.mine])


def test_each_batch_goes_to_one_worker():
    assert first_step(DataLoader(range(9), 2)) == [[0, 1], [2, 3], [4, 5], [6, 7]]


def test_other_samples_at_the_same_indices():
    with pytest.raises(covey.ArgumentError, match="seed the script before"):
        first_step(DataLoader(range(covey.init().rank, 20), 2))


def test_an_iterable_that_is_divided_by_rank():
    with pytest.raises(covey.ArgumentError, match="loaders differ in batch 0 of epoch 0"):
        first_step(list(torch.arange(covey.init().rank, 20).split(2)))


def test_a_generator_of_the_datasets_own():
    own = random.Random(0)
    with pytest.warns(RuntimeWarning, match="generator of its own"):
        first_step(DataLoader(range(9), 2, collate_fn=lambda _: torch.tensor(own.random())))
