"""Covey: elastic distributed training.

This module needs NumPy alone. `covey.torch`, `covey.horovod` and `covey.dgl` also need PyTorch,
`covey.pyg` needs PyTorch Geometric, `covey.xgboost` needs XGBoost, and `covey.spark` PySpark too.
"""

from covey._errors import (
    ArgumentError,
    CoveyError,
    InputError,
    MismatchError,
    NumericError,
    OutOfMemoryError,
    RangeError,
    RestartError,
    Stopped,
    StorageError,
    UnsupportedError,
    WorkerLostError,
)
from covey._graph import Edges, Graph, Nodes, write_graph
from covey._group import Group, init
from covey._native import version as _version
from covey._sampler import BatchSampler
from covey._slices import Step
from covey._state import State, run
from covey._stream import Stream

__version__ = _version()
__all__ = [
    "ArgumentError",
    "BatchSampler",
    "CoveyError",
    "Edges",
    "Graph",
    "Group",
    "InputError",
    "MismatchError",
    "Nodes",
    "NumericError",
    "OutOfMemoryError",
    "RangeError",
    "RestartError",
    "State",
    "Step",
    "Stopped",
    "StorageError",
    "Stream",
    "UnsupportedError",
    "WorkerLostError",
    "init",
    "run",
    "write_graph",
]
