"""For PyTorch models: gradient averaging, and embedding tables that survive a lost worker."""

from covey.torch._averager import Averager
from covey.torch._embedding import Embedding

__all__ = ["Averager", "Embedding"]
