"""As `horovod.torch.sync_batch_norm`."""

from covey.horovod._batch_norm import SyncBatchNorm

__all__ = ["SyncBatchNorm"]
