"""Horovod's elastic states, sampler and decorator."""

from covey.horovod.elastic._base import State, run
from covey.horovod.elastic._object_state import ObjectState
from covey.horovod.elastic.sampler import ElasticSampler
from covey.horovod.elastic.state import TorchState

__all__ = ["ElasticSampler", "ObjectState", "State", "TorchState", "run"]
