"""Adds a model's predictions to a DataFrame."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas
import pyarrow
import scipy.sparse
import xgboost
from pyspark.ml.functions import array_to_vector
from pyspark.sql import DataFrame
from pyspark.sql.pandas.functions import pandas_udf

from covey._arrays import Array
from covey._errors import InputError
from covey.spark._jobs import task_threads
from covey.spark._vectors import Names, decode, features_column, number_column, values_of
from covey.xgboost._model import for_package

_FEATURES = {
    "size": pyarrow.int32(),
    "indices": pyarrow.list_(pyarrow.int32()),
    "values": pyarrow.list_(pyarrow.float32()),
}
# By the number of dimensions of a row's result. Those with one become vectors.
_TYPES = ["double", "array<double>", "array<array<double>>"]


@dataclasses.dataclass(frozen=True)
class Predictor:
    """The ranges are of rounds, and (0, 0) stands for all."""

    features: Names
    missing: float
    classifies: bool
    margin: str | None = None
    rounds: tuple[int, int] = (0, 0)
    explained_rounds: tuple[int, int] | None = None  # None if no contributions are wanted

    def _results(self, booster: Any, matrix: Any, margins: Array | None) -> dict[str, Array]:
        """By the parameter that names each one's column."""
        found = booster.inplace_predict(
            matrix,
            iteration_range=self.rounds,
            predict_type="margin" if self.classifies else "value",
            validate_features=False,
            base_margin=margins,
        )
        values = np.asarray(found, np.float64).reshape(matrix.shape[0], -1)
        is_single = values.shape[1] == 1
        if self.classifies:
            raw = np.hstack([-values, values]) if is_single else values
            odds = np.exp((raw - raw.max(1, keepdims=True)) / (2 if is_single else 1))
            results = {
                "rawPredictionCol": raw,
                "predictionCol": raw.argmax(1).astype(np.float64),
                "probabilityCol": odds / odds.sum(1, keepdims=True),
            }
        else:
            results = {"predictionCol": values[:, 0] if is_single else values}
        if self.explained_rounds is not None:
            rows = xgboost.DMatrix(matrix, base_margin=margins, nthread=task_threads())
            shares = booster.predict(
                rows,
                pred_contribs=True,
                iteration_range=self.explained_rounds,
                validate_features=False,
                strict_shape=True,
            ).astype(np.float64)
            is_flat = is_single and not self.classifies
            results["pred_contrib_col"] = shares[:, 0] if is_flat else shares
        return results

    def _predict(self, booster: Any, batch: Any) -> Any:
        # PySpark 3.5 turns a null among integers into NaN. Among the values, NaN is no null.
        parts = [
            pyarrow.array(batch[name], kind, from_pandas=name == "size")
            for name, kind in _FEATURES.items()
        ]
        features = pyarrow.StructArray.from_arrays(parts, list(_FEATURES))
        rows = decode(self.features, features, self.missing, allows_infinite=True)
        margins = None if self.margin is None else batch["margin"].to_numpy(np.float32)
        if margins is not None and not np.isfinite(margins).all():
            raise InputError(f'"{self.margin}" has a null, or a value that is not finite')
        results = self._results(booster, values_of(self.features, rows, booster), margins)
        return pandas.DataFrame(
            {role: own.tolist() if own.ndim > 2 else list(own) for role, own in results.items()}
        )

    def add_columns(self, frame: DataFrame, booster: Any, names: dict[str, Any]) -> DataFrame:
        """`names` has the new columns in order, by parameter; None leaves one out."""
        trial = self._results(booster, scipy.sparse.csr_matrix((1, booster.num_features())), None)
        depths = {role: values.ndim - 1 for role, values in trial.items()}
        text = frame.sparkSession.sparkContext.broadcast(bytes(booster.save_raw()))

        def predict(batches: Iterator[pandas.DataFrame]) -> Iterator[pandas.DataFrame]:
            own = xgboost.Booster({"nthread": task_threads()}, model_file=for_package(text.value))
            return (self._predict(own, batch) for batch in batches)

        features = features_column(frame, self.features)
        if self.margin is not None:
            features = features.withField("margin", number_column(frame, self.margin, "float"))
        declare: Any = pandas_udf
        schema = ", ".join(f"{role} {_TYPES[depth]}" for role, depth in depths.items())
        found = declare(predict, schema)(features)
        return frame.withColumns(
            {
                name: array_to_vector(found[role]) if depths[role] == 1 else found[role]
                for role, name in names.items()
                if name
            }
        )
