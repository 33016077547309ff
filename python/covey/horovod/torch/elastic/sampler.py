"""As `horovod.torch.elastic.sampler`."""

from covey.horovod.elastic.sampler import ElasticSampler

__all__ = ["ElasticSampler"]
