"""For Hugging Face Transformers: `from covey.transformers import Trainer`."""

from covey.transformers._trainer import Trainer

__all__ = ["Trainer"]
