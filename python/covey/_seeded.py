"""A dataset whose random draws depend on the seed, the epoch and the index alone."""

from typing import Any, NamedTuple

from covey._draws import seed_generators


class Key(NamedTuple):
    """What the sampler gives the loader in place of an index. The epoch has to travel with it,
    since a loader's processes have their own copies of the dataset."""

    epoch: int
    sample: int
    draw: int = 0  # tells apart the draws of one sample, with weights


class Seeded:
    """It leaves the generators as its latest sample did, so a `collate_fn` may draw too."""

    def __init__(self, dataset: Any, seed: int) -> None:
        self.dataset, self._seed = dataset, seed

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, key: Key | int) -> Any:
        if not isinstance(key, Key):
            return self.dataset[key]
        seed_generators(self._seed, "sample", *key)
        return self.dataset[key.sample]
