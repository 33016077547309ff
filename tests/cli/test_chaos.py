"""A few of the random trials of bench/elastic: each trainer once, over both transports."""

import pytest

from bench.elastic.chaos import Chaos
from bench.elastic.storms import Storms


@pytest.fixture(scope="module")
def chaos(tmp_path_factory):
    return Chaos(tmp_path_factory.mktemp("chaos"))


@pytest.mark.parametrize("number", range(3, 8))
def test_a_trial_ends_with_the_reference_model(chaos, number):
    before = chaos.trials.total()
    chaos.run(number)
    assert chaos.trials.total() == before + 1


def test_a_run_regrows_after_random_events(tmp_path):
    storms = Storms(tmp_path)
    storms.run(1)
    assert storms.counts["`sage --embedding`"]["Trials"] == 1
