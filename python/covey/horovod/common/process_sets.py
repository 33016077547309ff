"""As `horovod.common.process_sets`."""

from covey.horovod._basics import add_process_set, remove_process_set
from covey.horovod._process_sets import ProcessSet, global_process_set

__all__ = ["ProcessSet", "add_process_set", "global_process_set", "remove_process_set"]
