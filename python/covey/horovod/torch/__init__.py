"""`horovod.torch` under its whole path. It has the names of `covey.horovod`."""

from covey.horovod import *  # noqa: F403
from covey.horovod import __all__ as __all__
from covey.horovod.torch import compression as compression
from covey.horovod.torch import functions as functions
from covey.horovod.torch import mpi_ops as mpi_ops
from covey.horovod.torch import optimizer as optimizer
from covey.horovod.torch import sync_batch_norm as sync_batch_norm
