"""As `horovod.torch.elastic`."""

from covey.horovod.elastic import ElasticSampler, ObjectState, State, TorchState, run
from covey.horovod.torch.elastic import sampler as sampler
from covey.horovod.torch.elastic import state as state

__all__ = ["ElasticSampler", "ObjectState", "State", "TorchState", "run"]
