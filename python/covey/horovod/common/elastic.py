"""As `horovod.common.elastic`."""

from covey.horovod.elastic import ObjectState, State

__all__ = ["ObjectState", "State"]
