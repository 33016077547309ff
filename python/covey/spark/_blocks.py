"""Deals a DataFrame's rows to blocks, in a way that depends on nothing but the rows themselves.

Each row has a key. A block has a range of the keys, in their order, so the order of all the rows is
the same for any number of blocks, and saved predictions can follow them.
"""

import dataclasses
import pickle
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow
import xgboost
from pyspark import RDD, StorageLevel
from pyspark.sql import DataFrame, functions
from pyspark.sql.types import IntegralType

from covey._arrays import Array, integer
from covey._errors import InputError
from covey.spark._jobs import await_slots, named, task_threads
from covey.spark._matrix import Matrix, Summary, make_matrix, no_rows
from covey.spark._vectors import (
    Names,
    column_of,
    decode,
    features_column,
    number_column,
    unequal_sizes,
    values_of,
)
from covey.xgboost._rows import Rows

_SAMPLED_KEYS = 100_000
# The rows, their validation flags, and their keys from the least significant on.
_Chunk = tuple[Rows, Array, list[Array]]


@dataclasses.dataclass(frozen=True)
class Columns:
    features: Names
    label: str
    weight: str | None
    group: str | None
    validation: str | None
    order: str | None
    missing: float
    margin: str | None = None
    earlier_model: bytes | None = None  # whose predictions the new rounds start from


@dataclasses.dataclass(frozen=True)
class Blocks:
    """`rdd` has block i, alone, in partition i."""

    rdd: "RDD[Matrix]"
    summaries: list[Summary]

    @property
    def columns(self) -> int:
        return max(summary.columns for summary in self.summaries)

    @property
    def contents(self) -> list[int]:
        return [sum(own) % 2**64 for own in zip(*(s.contents for s in self.summaries), strict=True)]

    @property
    def places(self) -> list[list[tuple[range, int]]]:
        """For each block and matrix: its rows, and the count of all."""
        ends = np.cumsum([summary.counts for summary in self.summaries], axis=0).tolist()
        return [
            [(range(e - n, e), total) for e, n, total in zip(end, s.counts, ends[-1], strict=True)]
            for end, s in zip(ends, self.summaries, strict=True)
        ]


def _select(frame: DataFrame, names: Columns) -> DataFrame:
    """Its "key" chooses the block."""
    parts = {"features": features_column(frame, names.features)}
    types = {"label": "float", "weight": "float", "validation": "boolean", "margin": "float"}
    for role, to in types.items():
        if (name := getattr(names, role)) is not None:
            parts[role] = number_column(frame, name, to)
    keys = [functions.xxhash64(*parts.values())]
    if names.order is not None:
        parts["order"] = number_column(frame, names.order)
        keys.append(parts["order"])
    if names.group is not None:
        group, kind = column_of(frame, names.group)
        is_kept = names.order is not None and isinstance(kind, IntegralType)
        parts["group"] = (
            group.cast("long")
            if is_kept
            else functions.when(group.isNotNull(), functions.xxhash64(group))
        )
        keys.append(parts["group"])
    parts |= {"hash": keys[0], "key": keys[-1]}
    return frame.select(*(column.alias(role) for role, column in parts.items()))


def _bounds(selected: DataFrame, is_hashed: bool, blocks: int) -> list[Any]:
    """The least key of each block but the first."""
    if is_hashed or blocks == 1:
        return [2**64 * block // blocks - 2**63 for block in range(1, blocks)]
    keys = selected.where(~functions.isnan("key") & functions.col("key").isNotNull())
    step = max(keys.count() // _SAMPLED_KEYS, 1)
    drawn = keys.where(functions.xxhash64("hash", "key") % step == 0).select("key")
    ordered = sorted(row.key for row in drawn.collect()) or [0]
    return [ordered[len(ordered) * block // blocks] for block in range(1, blocks)]


def _layouts(rows: Rows) -> Array:
    """A checksum of which columns each row has. Spark's hash passes over an array's nulls."""
    marks = np.random.PCG64(0).random_raw(rows.columns)
    if rows.starts is None:
        return np.array(~np.isnan(rows.values) @ marks)
    sums = np.concatenate([np.zeros(1, np.uint64), marks[rows.indices].cumsum()])
    return np.diff(sums[rows.starts])


def _read(batch: Any, names: Columns) -> _Chunk:
    found = {}
    for role in ["label", "weight", "validation", "margin", "hash", "order", "group"]:
        if role not in batch.schema.names:
            continue
        found[role] = values = batch[role].to_numpy(zero_copy_only=False)
        if batch[role].null_count or not np.isfinite(values).all():
            raise InputError(
                f'"{getattr(names, role)}" has a null, or a value that is not finite; drop such '
                "rows, or fill them in"
            )
    if "weight" in found and (found["weight"] < 0).any():
        raise InputError(f'"{names.weight}" has the weight {found["weight"].min()}, below 0')
    rows = decode(names.features, batch["features"], names.missing)
    rows.labels, rows.weights = found["label"], found.get("weight")
    rows.base_margins = found.get("margin")
    flags = found.get("validation", np.zeros(len(rows), bool))
    keys = [found[role] for role in ["hash", "order", "group"] if role in found]
    return rows, flags, [_layouts(rows), *keys]


def _deal(batches: Iterable[Any], names: Columns, bounds: list[Any]) -> Iterator[Any]:
    for batch in (batch for batch in batches if len(batch)):
        rows, flags, keys = _read(batch, names)
        owners = np.searchsorted(np.array(bounds, keys[-1].dtype), keys[-1], "right")
        order = np.argsort(owners, kind="stable")
        present, firsts = np.unique(owners[order], return_index=True)
        chunks = [
            pickle.dumps((rows.take(places), flags[places], [key[places] for key in keys]))
            for places in np.split(order, firsts[1:])
        ]
        yield pyarrow.record_batch({"block": present, "chunk": chunks})


def _assemble(
    number: int, count: int, pairs: Iterable[tuple[int, bytes]], names: Columns
) -> list[Matrix]:
    chunks: list[_Chunk] = [pickle.loads(chunk) for _, chunk in pairs]
    kinds = [False] if names.validation is None else [False, True]
    if not chunks:
        return [make_matrix(number, count, [no_rows() for _ in kinds])]
    if len(sizes := {chunk[0].columns for chunk in chunks}) > 1:
        raise unequal_sizes(names.features, sizes)
    runs, flag_runs, key_runs = zip(*chunks, strict=True)
    rows, flags = Rows.join(runs), np.concatenate(flag_runs)
    keys = [np.concatenate(own) for own in zip(*key_runs, strict=True)]
    del chunks, runs
    if names.group is not None:
        _, firsts, rows.groups = np.unique(keys[-1], return_index=True, return_inverse=True)
        if rows.weights is not None and (rows.weights != rows.weights[firsts][rows.groups]).any():
            raise InputError(f'"{names.weight}" weighs groups, so a group\'s rows must agree in it')
    if names.earlier_model is not None:
        booster = xgboost.Booster({"nthread": task_threads()}, [], bytearray(names.earlier_model))
        rows.base_margins = booster.inplace_predict(
            values_of(names.features, rows, booster),
            predict_type="margin",
            validate_features=False,
            base_margin=rows.base_margins,
        )
    order = np.lexsort(keys)
    return [make_matrix(number, count, [rows.take(order[flags[order] == kind]) for kind in kinds])]


def keep(pairs: "RDD[tuple[int, Any]]", count: int, make: Any) -> "RDD[Matrix]":
    """Persists what `make` makes of each block's pairs."""
    blocks: RDD[Matrix] = pairs.partitionBy(count, int).mapPartitionsWithIndex(make)
    return blocks.setName("Covey's matrices").persist(StorageLevel.MEMORY_AND_DISK)


def _check(blocks: Blocks, names: Columns) -> None:
    if len(sizes := {summary.columns for summary in blocks.summaries} - {0}) > 1:
        raise unequal_sizes(names.features, sizes)
    for (_, total), kind in zip(blocks.places[0], ["training", "validation"], strict=False):
        if total == 0:
            cause = "" if names.validation is None else f', by "{names.validation}"'
            raise InputError(f"the DataFrame has no {kind} rows{cause}")


def make_blocks(frame: DataFrame, names: Columns, workers: int) -> Blocks:
    selected, count = _select(frame, names), integer("the number of workers", workers, 1, 65536)
    context = frame.sparkSession.sparkContext
    await_slots(context, count)
    with named(context, "dealing the rows"):
        bounds = _bounds(selected, names.order is None, count)
        dealt = selected.drop("key").mapInArrow(
            lambda batches: _deal(batches, names, bounds), "block long, chunk binary"
        )
        rdd = keep(dealt.rdd.map(tuple), count, lambda i, pairs: _assemble(i, count, pairs, names))
        try:
            blocks = Blocks(rdd, rdd.map(lambda matrix: matrix._summary).collect())
            _check(blocks, names)
        except BaseException:
            rdd.unpersist()
            raise
    return blocks
