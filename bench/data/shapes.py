"""Tables unlike the main benchmark's, as Debezium's default JSON. Column `revision` is the number of a row's event."""

import random
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from msgspec.json import decode, encode

from bench.data.dataset import Dataset
from bench.data.orders import FIRST_EVENT_MICROS
from bench.data.records import ENVELOPE, Record
from bench.data.schemas import Schema, value_schema

Row = dict[str, Any]
_WORDS = [uuid.UUID(int=random.Random(number).getrandbits(128)).hex[: 3 + number % 8] for number in range(5000)]
_TYPES = {int: "int64", float: "double", str: "string"}


def _text(size: int, seed: int) -> str:
    return " ".join(random.Random(seed).choices(_WORDS, k=size // 7))


def _usual_columns(number: int) -> Row:
    return {"name": _text(30, number), "amount": number / 4, "count": number % 97, "note": _text(80, -number)}


def _hundred_columns(number: int) -> Row:
    return {f"c{at}": (number + at, number / 4, _WORDS[number * at % 5000])[at % 3] for at in range(98)}


@dataclass(frozen=True)
class Shape:
    key: Callable[[int], Row] = lambda number: {"id": number}
    columns: Callable[[int], Row] = _usual_columns
    #: Of the number of events asked for.
    share_of_events: float = 1
    hot_share: float = 0
    #: The chance that an existing row's next event deletes it.
    delete_chance: float = 0.05
    partitions: int = 4


SHAPES = {
    "usual": Shape(),
    "100-columns": Shape(columns=_hundred_columns, share_of_events=0.2),
    "100-kB-rows": Shape(columns=lambda number: {"body": _text(100_000, number)}, share_of_events=0.01),
    "text-keys": Shape(key=lambda number: {"id": str(uuid.uuid5(uuid.NAMESPACE_OID, str(number)))}),
    "composite-keys": Shape(key=lambda number: {"region": _WORDS[number % 20], "id": number // 20}),
    "one-hot-key": Shape(hot_share=0.9),
    "half-deletes": Shape(delete_chance=1),
    "32-partitions": Shape(partitions=32),
}


@dataclass(frozen=True)
class ShapedDataset(Dataset):
    shape: str = "usual"

    @property
    def name(self) -> str:
        return f"shape-{self.shape}-{self.events}"

    @property
    def partitions_per_topic(self) -> int:
        return SHAPES[self.shape].partitions


def records_of(dataset: ShapedDataset, revisions: dict[int, int]) -> Iterator[Record]:
    """Leaves each surviving row's revision in `revisions`. As by PostgreSQL's default, updates have no `before`."""
    shape, rng = SHAPES[dataset.shape], random.Random(1)
    fillers = [encode(shape.columns(number))[1:] for number in range(min(dataset.events, 500))]
    key_start, value_start = _openings(shape)
    for event in range(dataset.events):
        number = 0 if rng.random() < shape.hot_share else rng.randrange(dataset.keys)
        key = encode(shape.key(number))
        if number in revisions and rng.random() < shape.delete_chance:
            op, before, after = b"d", key, b"null"
            del revisions[number]
        else:
            op, before = b"u" if number in revisions else b"c", b"null"
            after = b'%b,"revision":%d,%b' % (key[:-1], event, rng.choice(fillers))
            revisions[number] = event
        micros, lsn = FIRST_EVENT_MICROS + event * 200, 1000 + event * 100
        source = micros // 1000, lsn - 50, lsn, micros, micros, b"orders", event, lsn
        payload = ENVELOPE % (before, after, *source, op, micros // 1000, micros, micros * 1000)
        yield dataset.topics[0], key_start + key + b"}", value_start + payload + b"}"
        if op == b"d":
            yield dataset.topics[0], key_start + key + b"}", None


def _openings(shape: Shape) -> tuple[bytes, bytes]:
    def fields(row: Row) -> list[Schema]:
        return [
            {"type": _TYPES[type(value)], "optional": name not in key, "field": name} for name, value in row.items()
        ]

    key, envelope = shape.key(1), decode(value_schema("orders"))
    for image in envelope["fields"][:2]:
        image["fields"] = fields(key | {"revision": 1} | shape.columns(1))
    opening = b'{"schema":%b,"payload":'
    return opening % encode({"type": "struct", "fields": fields(key)}), opening % encode(envelope)
