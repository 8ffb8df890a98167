"""Our own Kafka client, for everything but reading in bulk: topics, offsets and single records."""

import logging
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from functools import cached_property

from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition
from kafka.admin import ConfigResource
from kafka.errors import (
    CoordinatorLoadInProgressError,
    CoordinatorNotAvailableError,
    KafkaError,
    KafkaTimeoutError,
    NotCoordinatorError,
    TopicAuthorizationFailedError,
)

from lastword.config import KafkaSource
from lastword.errors import CannotRun
from lastword.model.record import Record
from lastword.source import Address, Partition, Spans
from lastword.source.kafka_handshake import with_cause
from lastword.source.kafka_settings import client_settings

logging.getLogger("kafka").setLevel(logging.CRITICAL)

#: Enough to get past a tombstone and a transaction's marker.
SAMPLE_RECORDS = 3
SILENCE_SECONDS = 30
#: Wanted offsets this close together are read through rather than sought one by one.
_READ_THROUGH = 2000

Ranges = Mapping[TopicPartition, tuple[int, int]]


def consumer_group(pipeline: str) -> str:
    return f"lastword-{pipeline}"


class Kafka:
    def __init__(self, source: KafkaSource) -> None:
        self._source = source
        self._described: dict[str, tuple[bool, str]] = {}

    @cached_property
    def admin(self) -> KafkaAdminClient:
        return KafkaAdminClient(**client_settings(self._source))

    @cached_property
    def consumer(self) -> KafkaConsumer:
        return KafkaConsumer(
            **client_settings(self._source),
            enable_auto_commit=False,
            allow_auto_create_topics=False,
            isolation_level="read_committed",
            auto_offset_reset="earliest",
            fetch_max_wait_ms=10,
            max_partition_fetch_bytes=256 << 10,
        )

    def topics(self) -> list[str]:
        """The pipeline's topics as of now. Refuses a name or a pattern that finds nothing."""
        with self.explained():
            existing = sorted(self.admin.list_topics())
        source = self._source
        for topic in source.topics:
            if topic not in existing:
                nearest = get_close_matches(topic, existing, n=1)
                hint = f"Did you mean {nearest[0]}?" if nearest else "Check `topics` under `source:`."
                raise CannotRun(f"Kafka at {source.bootstrap_servers} has no topic {topic}. {hint}")
        if found := list(filter(source.subscribes_to, existing)):
            return found
        visible = [topic for topic in existing if not topic.startswith("__")]
        raise CannotRun(
            f"no topic at {source.bootstrap_servers} matches `topic-pattern: {source.topic_pattern}`, which must match "
            f"a whole name. Kafka has {', '.join(visible[:10]) or 'no topics yet'}{', ...' * (len(visible) > 10)}."
        )

    def ranges(self, topics: list[str] | None = None) -> dict[TopicPartition, tuple[int, int]]:
        """Each partition's first offset, and the one after its last committed record."""
        with self.explained():
            described = self.admin.describe_topics(topics or self.topics())
            partitions = [TopicPartition(t["name"], p["partition_index"]) for t in described for p in t["partitions"]]
            starts, ends = self.consumer.beginning_offsets(partitions), self.consumer.end_offsets(partitions)
        return {partition: (starts[partition], ends[partition]) for partition in sorted(partitions)}

    def offsets_at(self, time_ms: int, spans: Spans) -> dict[Partition, int]:
        """Where the first record from that time on is, or else the span's end."""
        with self.explained():
            found = self.consumer.offsets_for_times({TopicPartition(*partition): time_ms for partition in spans})
        return {p: min(at.offset, end) if (at := found.get(p)) else end for p, (_, end) in spans.items()}

    def committed(self, pipeline: str) -> dict[Partition, int]:
        """How far the live job's last checkpoint reached."""
        group, deadline = consumer_group(pipeline), time.monotonic() + SILENCE_SECONDS
        with self.explained():
            while True:
                try:
                    found = self.admin.list_group_offsets(group).get(group, {})
                    break
                # A new or restarted broker has yet to make or load its offsets topic.
                except (CoordinatorNotAvailableError, CoordinatorLoadInProgressError, NotCoordinatorError):
                    if time.monotonic() > deadline:
                        raise
                    time.sleep(0.2)
        return {(p.topic, p.partition): at.offset for p, at in found.items() if at.offset >= 0}

    def spans(self, topics: list[str] | None = None) -> Spans:
        return {(p.topic, p.partition): span for p, span in self.ranges(topics).items()}

    def records(self, spans: Spans) -> Iterator[Record]:
        with self.explained():
            yield from self.read({TopicPartition(*partition): span for partition, span in spans.items()})

    def describe(self, topic: str) -> tuple[bool, str]:
        if topic not in self._described:
            # One round trip for all of them: a worker is about to ask for the others too.
            names = sorted({topic, *filter(self._source.subscribes_to, self.admin.list_topics())} - {*self._described})
            resources = [ConfigResource("TOPIC", name, ["cleanup.policy"]) for name in names]
            configs = self.admin.describe_configs(resources, config_filter="all").get("topic", {})
            for found in self.admin.describe_topics(names):
                policy = configs.get(found["name"], {}).get("cleanup.policy")
                if policy is None and not found["error_code"]:
                    raise CannotRun(
                        f"Kafka does not say whether topic {found['name']} is compacted, and on a compacted topic a "
                        "tombstone may be the only sign of a delete. Grant DESCRIBE_CONFIGS on the topic."
                    )
                self._described[found["name"]] = bool(policy) and "compact" in policy["value"], str(found["topic_id"])
        return self._described[topic]

    def samples(self) -> list[Record]:
        """The last records of each topic's longest partition, longest topics first."""
        by_length = sorted(self.ranges().items(), key=lambda item: item[1][0] - item[1][1])
        longest = {partition.topic: (partition, span) for partition, span in reversed(by_length)}
        order = list(dict.fromkeys(partition.topic for partition, _ in by_length))
        tails = {partition: (max(start, end - SAMPLE_RECORDS), end) for partition, (start, end) in longest.values()}
        with self.explained():
            return sorted(self.read(tails), key=lambda record: order.index(record.topic))

    def fetch(self, addresses: Collection[Address]) -> dict[Address, Record]:
        wanted, found = set(addresses), {}
        runs: defaultdict[TopicPartition, list[tuple[int, int]]] = defaultdict(list)
        for topic, number, offset in sorted(wanted):
            spans = runs[TopicPartition(topic, number)]
            start = spans.pop()[0] if spans and offset - spans[-1][1] < _READ_THROUGH else offset
            spans.append((start, offset + 1))
        while ranges := {partition: spans.pop() for partition, spans in runs.items() if spans}:
            for record in self.read(ranges):
                if (address := (record.topic, record.partition, record.offset)) in wanted:
                    found[address] = record
        return found

    def since(self, time_ms: int) -> Iterator[Record]:
        ranges = self.ranges()
        starts = self.consumer.offsets_for_times(dict.fromkeys(ranges, time_ms))
        return self.read({part: (start.offset, ranges[part][1]) for part, start in starts.items() if start})

    def read(self, ranges: Ranges) -> Iterator[Record]:
        """From each first offset up to, but without, the second."""
        consumer = self.consumer
        ends = {partition: end for partition, (start, end) in ranges.items() if start < end}
        if not ends:
            return
        consumer.assign(list(ends))
        consumer.resume(*ends)
        for partition in ends:
            consumer.seek(partition, ranges[partition][0])
        deadline = time.monotonic() + SILENCE_SECONDS
        while ends:
            for partition, messages in consumer.poll(timeout_ms=200).items():
                deadline = time.monotonic() + SILENCE_SECONDS
                for message in messages:
                    if message.offset < ends.get(partition, 0):
                        headers = tuple(map(tuple, message.headers))
                        address, sent = (message.topic, message.partition, message.offset), max(message.timestamp, 0)
                        yield Record(*address, message.key, message.value, headers, timestamp=sent)
            for partition in [partition for partition, end in ends.items() if consumer.position(partition) >= end]:
                consumer.pause(partition)
                del ends[partition]
            if time.monotonic() > deadline:
                raise KafkaTimeoutError(f"no reply for {', '.join(p.topic for p in ends)}")

    def close(self) -> None:
        for name in ("consumer", "admin"):
            if client := self.__dict__.pop(name, None):
                client.close()

    @contextmanager
    def explained(self) -> Iterator[None]:
        """For commands: Kafka's errors as plain messages."""
        where = f"Kafka at {self._source.bootstrap_servers}"
        try:
            yield
        except TopicAuthorizationFailedError as error:
            raise CannotRun(f"{where} refuses access ({error}). Grant READ and DESCRIBE on the topics.") from None
        except (KafkaError, OSError, ValueError) as error:
            raise CannotRun(
                f"cannot read from {where} ({with_cause(error)}). Check `bootstrap-servers` and "
                "`properties` under `source:`, and that the broker is up."
            ) from None
