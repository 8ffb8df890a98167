"""What a benchmark input holds."""

from dataclasses import dataclass, replace
from typing import Literal, Self


@dataclass(frozen=True)
class Dataset:
    """`churn` draws keys at random, `inserts` has each key once, `shuffled` is churn reordered and partly repeated."""

    kind: Literal["churn", "inserts", "shuffled"]
    events: int
    keys: int
    schemas: bool
    table_count: int = 1

    @property
    def name(self) -> str:
        encoding = "schemas" if self.schemas else "plain"
        return f"{self.kind}-{self.events}-keys-{self.keys}-tables-{self.table_count}-{encoding}"

    @property
    def tables(self) -> list[str]:
        """A key belongs to `tables[key % table_count]`."""
        return ["orders"] if self.table_count == 1 else [f"orders_{number}" for number in range(self.table_count)]

    @property
    def topics(self) -> list[str]:
        return [f"{self.name}.public.{table}" for table in self.tables]

    @property
    def partitions_per_topic(self) -> int:
        return 4 if self.table_count == 1 else 1

    def scaled(self, factor: float) -> Self:
        return replace(self, events=round(self.events * factor), keys=round(self.keys * factor))
