"""As `horovod.torch.mpi_ops`."""

from covey.horovod import *  # noqa: F403
from covey.horovod import __all__ as __all__
