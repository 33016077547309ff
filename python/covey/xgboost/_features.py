"""Reads a DMatrix: its rows, and what a model must know of its columns."""

import dataclasses
import itertools
import json
from collections.abc import Iterable
from typing import Any, TypedDict

import numpy as np
import xgboost

from covey._errors import ArgumentError
from covey.xgboost._rows import Rows

Evals = Iterable[tuple[Any, str]]
_FURTHER_FIELDS = ["label_lower_bound", "label_upper_bound", "feature_weights"]


class Features(TypedDict):
    """As XGBoost's JSON has them."""

    names: list[str]
    types: list[str]
    categories: dict[str, Any] | None


def features_of_model(model: dict[str, Any]) -> Features:
    learner = model["learner"]
    booster = learner["gradient_booster"]
    categories = booster.get("gbtree", booster)["model"].get("cats")
    return {
        "names": learner.get("feature_names", []),
        "types": learner.get("feature_types", []),
        "categories": categories if categories and categories["enc"] else None,
    }


def features_of(name: str, matrix: Any) -> Features:
    if not isinstance(matrix, xgboost.DMatrix):
        raise TypeError(f"{name} must be an xgboost.DMatrix, not {type(matrix).__name__}")
    names, types = list(matrix.feature_names or []), list(matrix.feature_types or [])
    if "c" not in types or not matrix.num_row():
        return {"names": names, "types": types, "categories": None}
    # Only a model shows the categories without further packages, so grow a tree of one leaf.
    few = matrix.slice([0], allow_groups=True) if type(matrix) is xgboost.DMatrix else matrix
    outputs = max(few.get_label().size, few.get_base_margin().size, few.num_row()) // few.num_row()
    params = {"max_depth": 1, "max_bin": getattr(matrix, "max_bin", None), "base_score": 0.5}
    stump = xgboost.Booster(params | {"num_target": outputs}, [few])
    zeros = np.zeros((few.num_row(), outputs), np.float32)
    stump.boost(few, 0, grad=zeros, hess=zeros)
    return features_of_model(json.loads(stump.save_raw("json")))


def _category_names(column: dict[str, Any]) -> list[Any]:
    if "offsets" not in column:
        return list(column["values"])
    # Before XGBoost 3.5, the bytes are signed and have another name.
    key = "utf8_bytes" if "utf8_bytes" in column else "values"
    text = bytes(byte % 256 for byte in column[key])
    pieces = (text[start:end] for start, end in itertools.pairwise(column["offsets"]))
    return [piece.decode(errors="backslashreplace") for piece in pieces]


def _recode(name: str, sparse: Any, own: Features, wanted: Features) -> None:
    """Renumbers categories as in the training matrix, since each data frame numbers its own."""
    if not (own["categories"] and wanted["categories"]):
        return
    columns = zip(own["categories"]["enc"], wanted["categories"]["enc"], strict=False)
    for column, (found, known) in enumerate(columns):
        if found == known:
            continue
        numbers = {category: i for i, category in enumerate(_category_names(known))}
        categories = _category_names(found)
        in_column = sparse.indices == column
        codes = sparse.data[in_column].astype(np.int64)
        sparse.data[in_column] = recoded = np.array([numbers.get(c, -1) for c in categories])[codes]
        if (recoded < 0).any():
            raise ArgumentError(
                f"{name}: column {(own['names'] or range(column + 1))[column]} has the category "
                f"{categories[codes[recoded.argmin()]]!r}, which the training matrix lacks"
            )


def rows_of(name: str, matrix: Any, wanted: Features, needs_labels: bool) -> Rows:
    own, count = features_of(name, matrix), matrix.num_row()
    if count and own["names"] and wanted["names"] and own["names"] != wanted["names"]:
        raise ArgumentError(
            f"{name} has the features {own['names']!r:.200}, and the model {wanted['names']!r:.200}"
        )
    labels, weights, margins = matrix.get_label(), matrix.get_weight(), matrix.get_base_margin()
    lower, upper, by_column = map(matrix.get_float_info, _FURTHER_FIELDS)
    has_bounds = lower.size > 0 and upper.size > 0
    if needs_labels and labels.size < count and not has_bounds:
        raise ArgumentError(f"{name} has no labels")
    labels = labels.reshape(count, -1) if labels.size > count else labels.reshape(-1)
    sparse, sizes = matrix.get_data(), matrix.get_group()
    sparse.sort_indices()
    _recode(name, sparse, own, wanted)
    if len(sizes) and (sizes.sum() != count or weights.size not in (0, len(sizes))):
        raise ArgumentError(f"{name}: the groups must cover the rows, and weights are by group")
    rows = Rows(
        matrix.num_col(),
        sparse.data,
        labels if labels.size else np.zeros(count, np.float32),
        sparse.indptr,
        sparse.indices,
        (np.repeat(weights, sizes) if len(sizes) else weights) if weights.size else None,
        np.repeat(np.arange(len(sizes)), sizes) if len(sizes) else None,
        np.array(wanted["types"] or own["types"]) == "c" if "c" in own["types"] else None,
        margins if margins.size else None,
        lower if has_bounds else None,
        upper if has_bounds else None,
        by_column if by_column.size else None,
    )
    is_dense = sparse.nnz == count * rows.columns
    return dataclasses.replace(rows, starts=None, indices=None) if is_dense else rows


def _widened(name: str, rows: Rows, train: Rows) -> Rows:
    """A LIBSVM file has as many columns as it happens to use."""
    if rows.columns > train.columns:
        raise ArgumentError(
            f"{name} has {rows.columns} columns, and the training matrix {train.columns}"
        )
    if rows.columns < train.columns and rows.starts is None:
        rows.starts = np.arange(len(rows) + 1) * rows.columns
        rows.indices = np.tile(np.arange(rows.columns), len(rows))
    return dataclasses.replace(
        rows, columns=train.columns, is_categorical=train.is_categorical, feature_weights=None
    )


def read_matrices(
    train: Any, evals: Evals | None, wanted: Features, needs_labels: bool = True
) -> tuple[Rows, dict[str, Rows]]:
    rows, evaluations = rows_of("the training matrix", train, wanted, needs_labels), {}
    for matrix, name in evals or []:
        if not isinstance(name, str) or name in evaluations:
            raise ArgumentError(f"each evaluation needs a name of its own, as text: {name!r:.60}")
        evaluations[name] = rows
        if matrix is not train:
            own = rows_of(f'"{name}"', matrix, wanted, needs_labels)
            evaluations[name] = _widened(f'"{name}"', own, rows)
    return rows, evaluations
