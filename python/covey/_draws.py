"""The generators that a model and a dataset draw from: PyTorch's, NumPy's and Python's own."""

import contextlib
import hashlib
import random
import sys
from collections.abc import Iterator

import numpy as np


def seed_generators(*purpose: int | str) -> None:
    """Makes what follows draw numbers that depend on `purpose` alone."""
    digest = hashlib.blake2b(repr(purpose).encode(), digest_size=24).digest()
    # Each gets other bits, since all three are the same kind of generator.
    random.seed(digest[:8])
    np.random.seed(np.frombuffer(digest[8:16], "<u4"))
    if torch := sys.modules.get("torch"):
        seed = int.from_bytes(digest[16:], "little")
        torch.default_generator.manual_seed(seed)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed_all(seed)


@contextlib.contextmanager
def generators_kept() -> Iterator[None]:
    """Restores the generators after the block, whatever it draws or seeds."""
    torch = sys.modules.get("torch")
    devices = range(torch.cuda.device_count() if torch and torch.cuda.is_initialized() else 0)
    own = [torch.default_generator] if torch else []
    own += [sys.modules["torch"].cuda.default_generators[device] for device in devices]
    pythons, numpys, torchs = random.getstate(), np.random.get_state(), [g.get_state() for g in own]
    try:
        yield
    finally:
        random.setstate(pythons)
        np.random.set_state(numpys)
        for generator, state in zip(own, torchs, strict=True):
            generator.set_state(state)
