"""As `horovod.common.exceptions`."""

from covey.horovod._errors import HorovodInternalError, HostsUpdatedInterrupt

__all__ = ["HorovodInternalError", "HostsUpdatedInterrupt"]
