"""Cuts a matrix into XGBoost's folds. On several workers, they are cut from all workers' rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xgboost

from covey._arrays import Array, integer
from covey._errors import ArgumentError
from covey._group import Group

Split = tuple[Any, Any]  # the numbers of the rows or groups to train on, and of those to test on


def _even_splits(count: int, nfold: int, shuffle: bool, what: str) -> list[Split]:
    if integer("nfold", nfold, 2) > count:
        raise ArgumentError(f"nfold is {nfold}, and there are only {count} {what}")
    parts = np.array_split(np.random.permutation(count) if shuffle else np.arange(count), nfold)
    return [(np.concatenate(parts[:i] + parts[i + 1 :]), parts[i]) for i in range(nfold)]


def _splitter(nfold: int, seed: int) -> Any:
    try:
        from sklearn.model_selection import StratifiedKFold
    except ImportError as error:
        raise ArgumentError(f"stratified folds need scikit-learn: {error}") from error
    return StratifiedKFold(nfold, shuffle=True, random_state=seed)


def _own(numbers: Any, counts: Array, rank: int) -> Array:
    """Those of the numbers that are this worker's, counted from its first."""
    chosen, first = np.asarray(numbers), counts[:rank].sum()
    is_whole = chosen.ndim == 1 and (chosen.dtype.kind in "iu" or not len(chosen))
    if not is_whole or ((chosen < 0) | (chosen >= counts.sum())).any():
        raise ArgumentError(f"folds must list rows by their numbers, from 0 to {counts.sum() - 1}")
    return (chosen[(chosen >= first) & (chosen < first + counts[rank])] - first).astype(np.int64)


def _take_groups(matrix: Any, groups: Array) -> Any:
    sizes = matrix.get_group().astype(np.int64)
    ends = np.cumsum(sizes)
    rows = [np.arange(ends[group] - sizes[group], ends[group]) for group in groups]
    taken = matrix.slice(np.concatenate([groups[:0], *rows]), allow_groups=True)
    if len(groups):
        taken.set_group(sizes[groups])
    return taken


def cut_folds(
    group: Group, matrix: Any, nfold: int, stratified: bool, folds: Any, seed: int, shuffle: bool
) -> Iterator[tuple[Any, Any]]:
    """Collective: the matrices to train and to test on. Like XGBoost, it seeds NumPy's global
    generator, from which a splitter or `fpreproc` may draw too."""
    if not isinstance(matrix, xgboost.DMatrix):
        raise TypeError(f"dtrain must be an xgboost.DMatrix, not {type(matrix).__name__}")
    if isinstance(matrix, xgboost.QuantileDMatrix | xgboost.ExtMemQuantileDMatrix):
        raise ArgumentError("cv cannot cut a QuantileDMatrix into folds; give it a DMatrix")
    np.random.seed(seed)
    rows, groups = group.allgather([[matrix.num_row(), len(matrix.get_group())]]).T
    if folds is None and not stratified and groups.any():
        for split in _even_splits(groups.sum(), nfold, shuffle, "groups"):
            train, test = (_take_groups(matrix, _own(part, groups, group.rank)) for part in split)
            yield train, test
        return
    if folds is None:
        folds = (
            _splitter(nfold, seed)
            if stratified
            else _even_splits(rows.sum(), nfold, shuffle, "rows")
        )
    if hasattr(folds, "split"):
        labels = group.allgather(matrix.get_label())
        folds = folds.split(X=labels, y=labels)
    for split in list(folds):
        train, test = (matrix.slice(_own(part, rows, group.rank)) for part in split[:2])
        yield train, test
