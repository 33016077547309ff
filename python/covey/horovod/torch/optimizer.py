"""As `horovod.torch.optimizer`."""

from covey.horovod._optimizer import DistributedOptimizer

__all__ = ["DistributedOptimizer"]
