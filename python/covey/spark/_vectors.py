"""A column of features, from Spark's vectors or arrays to rows."""

import math
from typing import Any

import numpy as np
import scipy.sparse
from pyspark.errors import AnalysisException
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.types import (
    ArrayType,
    BooleanType,
    DataType,
    FloatType,
    FractionalType,
    NumericType,
)

from covey._errors import InputError
from covey.xgboost._rows import Rows

Names = str | tuple[str, ...]  # one column of vectors or arrays, or a column for each feature


def column_of(frame: DataFrame, name: str) -> tuple[Column, DataType]:
    """By its exact name, which may have dots, or else as Spark reads the name."""
    if not isinstance(frame, DataFrame):
        raise TypeError(f"this takes a Spark DataFrame, not {type(frame).__name__}")
    if name in frame.columns:
        return functions.col(f"`{name.replace('`', '``')}`"), frame.schema[name].dataType
    try:
        return functions.col(name), frame.select(name).schema[0].dataType
    except AnalysisException:
        raise InputError(f'there is no column "{name}" among {frame.columns!r:.300}') from None


def number_column(frame: DataFrame, name: str, to: str | None = None) -> Column:
    column, kind = column_of(frame, name)
    if not isinstance(kind, NumericType | BooleanType):
        raise InputError(f'"{name}" is of {kind.simpleString()}, and must hold numbers')
    return column.cast(to or ("double" if isinstance(kind, FractionalType) else "long"))


def features_column(frame: DataFrame, name: Names) -> Column:
    """A structure in which a dense row has neither a size nor indices."""
    if isinstance(name, str):
        column, kind = column_of(frame, name)
    else:
        column = functions.array(*(number_column(frame, one, "float") for one in name))
        kind = ArrayType(FloatType())
    if isinstance(kind, VectorUDT):
        parts = [functions.unwrap_udt(column)[part] for part in ["size", "indices", "values"]]
    elif isinstance(kind, ArrayType) and isinstance(kind.elementType, NumericType):
        parts = [functions.lit(None), functions.lit(None), column]
    else:
        raise InputError(
            f'"{name}" is of {kind.simpleString()}, and features must be vectors or arrays of '
            "numbers, as VectorAssembler makes"
        )
    types = {"size": "int", "indices": "array<int>", "values": "array<float>"}
    return functions.struct(
        *(part.cast(to).alias(key) for part, (key, to) in zip(parts, types.items(), strict=True))
    )


def values_of(name: Names, rows: Rows, booster: Any = None) -> Any:
    """As XGBoost's Python package takes them, for `booster` if there is one."""
    if booster is not None and rows.columns != booster.num_features():
        raise InputError(
            f'"{name}" has {rows.columns} features, and the model {booster.num_features()}'
        )
    if rows.starts is None:
        return rows.values.reshape(len(rows), rows.columns)
    shape = (len(rows), rows.columns)
    return scipy.sparse.csr_matrix((rows.values, rows.indices, rows.starts), shape)


def unequal_sizes(name: Names, sizes: Any) -> InputError:
    return InputError(f'"{name}" has rows of {min(sizes)} features and of {max(sizes)}')


def decode(name: Names, features: Any, missing: float, allows_infinite: bool = False) -> Rows:
    """From one or more of those in Arrow's form, with labels of 0.

    What a sparse vector leaves out is 0, as everywhere in Spark. So rows stay sparse only if that
    is the missing value.
    """
    size, listed, held = features.flatten()
    if held.null_count:
        raise InputError(f'"{name}" has a null; drop such rows, or fill them in')
    lengths = held.value_lengths().to_numpy().astype(np.int64)
    is_sparse = size.is_valid().to_numpy(zero_copy_only=False)
    sizes = np.where(is_sparse, size.fill_null(0).to_numpy(), lengths)
    count, columns = len(sizes), int(sizes[0])
    if (sizes != columns).any():
        raise unequal_sizes(name, sizes)
    values = np.array(held.flatten().to_numpy(zero_copy_only=False), np.float32)
    values = values if math.isnan(missing) else np.where(values == missing, np.nan, values)
    if columns == 0 or (not allows_infinite and np.isinf(values).any()):
        raise InputError(f'"{name}" is empty, or has a value that is infinite as a 32-bit float')
    labels = np.zeros(count, np.float32)
    if missing != 0 and not is_sparse.any():
        return Rows(columns, values.reshape(count, columns), labels)
    owners = np.repeat(np.arange(count), lengths)
    indices = np.arange(len(values)) - (np.cumsum(lengths) - lengths)[owners]
    if is_sparse.any():
        indices[is_sparse[owners]] = listed.flatten().to_numpy()
    if missing != 0:
        matrix = np.zeros((count, columns), np.float32)
        matrix[owners, indices] = values
        return Rows(columns, matrix, labels)
    kept = ~np.isnan(values)
    starts = np.searchsorted(owners[kept], np.arange(count + 1))
    return Rows(columns, values[kept], labels, starts, indices[kept].astype(np.uint32))
