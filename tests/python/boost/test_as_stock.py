"""A few of the random calls that `make compare` holds against stock XGBoost."""

import pytest

from bench.boost.compare_xgboost import MAKERS, compare


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("kind", MAKERS)
def test_a_random_call_differs_only_as_the_manual_says(kind, seed):
    assert compare(kind, seed)[2] == []
