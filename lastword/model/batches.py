"""Cuts work into runs that fit a transaction or a statement."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def batches(
    items: Iterable[Item], size_of: Callable[[Item], int], max_bytes: int, max_items: int | None = None
) -> Iterator[list[Item]]:
    """An item larger than `max_bytes` comes alone."""
    batch: list[Item] = []
    total = 0
    for item in items:
        total += (size := size_of(item))
        if batch and (total > max_bytes or len(batch) == max_items):
            yield batch
            batch, total = [], size
        batch.append(item)
    if batch:
        yield batch


def joinable(parts: Iterable[bytes], max_bytes: int) -> Iterator[list[bytes]]:
    """Runs that stay within `max_bytes` when joined by one character."""
    return batches(parts, lambda part: len(part) + 1, max_bytes)
