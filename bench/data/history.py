"""The seeded order of inserts, updates and deletes. An event is known by its number, which is its place in the log."""

import numpy as np
from numpy.typing import NDArray

from bench.data.dataset import Dataset

Numbers = NDArray[np.int64]

SEED = 1
NONE = -1
DELETED_SHARE = 0.05
REPEATED_SHARE = 0.2


class History:
    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        random = np.random.default_rng(SEED)
        numbers = np.arange(dataset.events)
        self.key: Numbers = numbers + 1
        if dataset.kind != "inserts":
            self.key = random.integers(1, dataset.keys + 1, dataset.events)
        previous = _previous_events(self.key)
        self.is_delete = _choose_deletes(previous, random)
        # For each event, the event that wrote the row it replaces.
        self.replaces: Numbers = np.where((previous == NONE) | self.is_delete[previous], NONE, previous)

        is_last = np.ones(dataset.events, dtype=bool)
        is_last[previous[previous != NONE]] = False
        # The events whose rows are in the final table.
        self.survivors: Numbers = numbers[is_last & ~self.is_delete]

        self.delivery_order: Numbers = numbers
        if dataset.kind == "shuffled":
            repeats = random.choice(numbers, round(dataset.events * REPEATED_SHARE))
            self.delivery_order = random.permutation(np.concatenate([numbers, repeats]))

    @property
    def record_count(self) -> int:
        """Each delete is followed by a tombstone."""
        return len(self.delivery_order) + int(self.is_delete[self.delivery_order].sum())


def chunks(numbers: Numbers, size: int = 20_000) -> list[Numbers]:
    return [numbers[start : start + size] for start in range(0, len(numbers), size)]


def _previous_events(key: Numbers) -> Numbers:
    by_key = np.argsort(key, kind="stable")
    same_key = key[by_key[1:]] == key[by_key[:-1]]
    previous = np.full(len(key), NONE)
    previous[by_key[1:][same_key]] = by_key[:-1][same_key]
    return previous


def _choose_deletes(previous: Numbers, random: np.random.Generator) -> NDArray[np.bool_]:
    """Only a row that exists can be deleted: never a key's first event, nor two of its events in a row."""
    drawn = random.random(len(previous)) < 0.5
    eligible = np.flatnonzero(drawn & (previous != NONE) & ~drawn[previous])
    is_delete = np.zeros(len(previous), dtype=bool)
    is_delete[random.permutation(eligible)[: round(len(previous) * DELETED_SHARE)]] = True
    return is_delete
