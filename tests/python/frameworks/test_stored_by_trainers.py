"""The part of tests/compatibility that needs Lightning and Transformers."""

import numpy as np
import pytest
from stored_data import in_each_set
from stored_trainers import STORED_STEPS, TRAINERS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


@in_each_set(*TRAINERS)
def test_a_run_goes_on_inside_its_epoch_with_its_log(stored_set, name):
    losses, logged = TRAINERS[name](stored_set / name)
    assert len(losses) == 2 * (10 - STORED_STEPS)
    expected = np.loadtxt(stored_set / f"{name}-losses.txt")
    assert losses + logged == pytest.approx(expected, rel=1e-4)
