"""For PyTorch Lightning: `Trainer(strategy=covey.lightning.Strategy())`."""

from covey.lightning._strategy import Strategy

__all__ = ["Strategy"]
