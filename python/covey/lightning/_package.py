"""Lightning is published under two names, whose classes do not mix. This takes the script's."""

import importlib
import importlib.util
import sys
from typing import Any

import torch
from lightning_utilities.core.apply_func import apply_to_collection

_is_old_name = "lightning" not in sys.modules and "pytorch_lightning" in sys.modules
_NAME = (
    "pytorch_lightning"
    if _is_old_name or not importlib.util.find_spec("lightning")
    else "lightning.pytorch"
)

pl: Any = importlib.import_module(_NAME)
call: Any = importlib.import_module(f"{_NAME}.trainer.call")
result: Any = importlib.import_module(f"{_NAME}.trainer.connectors.logger_connector.result")


def moved(value: Any, device: Any) -> Any:
    """With each tensor in it detached, and on that device."""
    return apply_to_collection(value, torch.Tensor, lambda one: one.detach().to(device))
