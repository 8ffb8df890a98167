"""The stateless stage: a batch of records in, one pack for each lane out."""

import pkgutil
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from pyflink.table.udf import ScalarFunction, TableFunction

from lastword.config import Destination, FileSource, KafkaSource
from lastword.formats.decoder import Decoder
from lastword.formats.registry import needs_headers
from lastword.job import packs
from lastword.job.backlog import Backlog
from lastword.job.letters import post
from lastword.job.metrics import TableMetrics
from lastword.job.schema_cut import SchemaCut
from lastword.job.spec import JobSpec, prepare_worker, stopping_plainly
from lastword.model.change import SHARDS, Change
from lastword.model.record import DeadLetter, Record
from lastword.source import Source, Spans, open_source
from lastword.source.files import Chunk, RecordFile
from lastword.source.kafka import Kafka
from lastword.target.session import Session

#: Records in one Arrow batch. Flink sends a smaller one when the bundle's time is up.
BATCH_RECORDS = 2000
#: How long a bounded job waits for a broker that has gone away.
OUTAGE_SECONDS = 600


class Decoding:
    metrics: TableMetrics

    def __init__(self, spec: JobSpec, source: Source) -> None:
        prepare_worker()
        self._spec, self._source = spec, source
        self._decoder = Decoder(spec.pipeline, source.describe)
        self._session = Session(spec.pipeline.sink)
        self._backlog = Backlog()

    def packs(self, records: list[Record], unreadable: list[DeadLetter], whole: bool) -> list[tuple[int, bytes]]:
        with stopping_plainly():
            decoded = self._decoder.decode(records)
            self._post(unreadable + decoded.dead_letters, whole)
        self.metrics.undecodable(unreadable + decoded.dead_letters)
        return self._pack(decoded.changes, self._spec.bounded or self._backlog.holds(records, decoded))

    def _post(self, letters: list[DeadLetter], whole: bool) -> None:
        post(self._spec, self._source, self._session, letters, whole)

    def _pack(self, changes: dict[Destination, list[Change]], lagging: bool) -> list[tuple[int, bytes]]:
        return packs.pack(changes, lagging)

    def close(self) -> None:
        self._session.close()
        self._source.close()


def _start(spec: JobSpec, source: Source, context: Any) -> Decoding:
    decoding: Decoding = pkgutil.resolve_name(spec.decoding)(spec, source)
    decoding.metrics = TableMetrics(context.get_metric_group())
    return decoding


def in_first_row(rows: int, by_lane: list[tuple[int, bytes]]) -> Any:
    """An Arrow function must return as many rows as it got. The job unnests the first one's array."""
    import pandas

    column: list[Any] = [None] * rows
    column[0] = list(map(dict(by_lane).get, range(SHARDS)))
    return pandas.Series(column, dtype=object)


class DecodeRecords(ScalarFunction):  # type: ignore[misc]
    def __init__(self, spec: JobSpec, cut: SchemaCut) -> None:
        self._spec, self._cut = spec, cut

    def open(self, context: Any) -> None:
        from lastword.job import arrow_input

        arrow_input.install()
        self._decoding = _start(self._spec, open_source(self._spec.pipeline), context)

    def eval(self, *columns: Any) -> Any:
        """Topic, partition, offset, key and value; then, if a format needs them, header names, values and the time."""
        records = list(map(Record, *(column.tolist() for column in columns[:5])))
        if len(columns) > 5:
            times = columns[7].fillna(0).tolist()
            for record, names, values, timestamp in zip(records, columns[5], columns[6], times, strict=True):
                record.headers = () if names is None else tuple(zip(names, values, strict=True))
                record.timestamp = max(int(timestamp), 0)
        self._cut.note_cuts(records)
        return in_first_row(len(records), self._decoding.packs(records, [], whole=False))

    def close(self) -> None:
        self._decoding.close()


class DecodeChunks(TableFunction):  # type: ignore[misc]
    """Gets only a chunk's number from Flink, and reads the chunk itself, which spares copying records to Python."""

    per_bundle = 1

    def __init__(self, spec: JobSpec, chunks: Sequence[Any], lane_keys: list[int]) -> None:
        self._spec, self.chunks, self._lane_keys = spec, chunks, lane_keys

    def eval(self, number: int) -> Iterator[tuple[int, bytes]]:
        with stopping_plainly():
            for chunk in self.chunks[number : number + 1]:
                for lane, pack in self._packs_of(chunk):
                    yield self._lane_keys[lane], pack

    def _packs_of(self, chunk: Any) -> Iterator[tuple[int, bytes]]:
        raise NotImplementedError


class DecodeFile(DecodeChunks):
    per_bundle = 16

    def __init__(self, spec: JobSpec, index: tuple[list[Chunk], str], lane_keys: list[int]) -> None:
        super().__init__(spec, index[0], lane_keys)
        self._index = index

    def open(self, context: Any) -> None:
        assert isinstance(self._spec.pipeline.source, FileSource)
        self._file = RecordFile(self._spec.pipeline.source)
        self._file.index = self._index
        self._decoding = _start(self._spec, self._file, context)

    def _packs_of(self, chunk: Chunk) -> Iterator[tuple[int, bytes]]:
        lines = list(self._file.read(chunk))
        records = [line for line in lines if isinstance(line, Record)]
        unreadable = [line for line in lines if isinstance(line, DeadLetter)]
        yield from self._decoding.packs(records, unreadable, whole=True)

    def close(self) -> None:
        self._decoding.close()


class DecodeSpans(DecodeChunks):
    def open(self, context: Any) -> None:
        pipeline = self._spec.pipeline
        assert isinstance(pipeline.source, KafkaSource)
        # Dead letters fetch their originals in the middle of a chunk, and so need a client of their own.
        self._kafka, self._decoding = Kafka(pipeline.source), _start(self._spec, open_source(pipeline), context)
        self._with_headers = needs_headers(pipeline)

    def _packs_of(self, chunk: Spans) -> Iterator[tuple[int, bytes]]:
        for records in self._kafka.batches(chunk, self._with_headers, OUTAGE_SECONDS):
            yield from self._decoding.packs(records, [], whole=self._with_headers)

    def close(self) -> None:
        self._kafka.close()
        self._decoding.close()


class IssueTickets(ScalarFunction):  # type: ignore[misc]
    """Counts the packs of each lane. Its bundle ends only before a checkpoint or at the end of the input."""

    def __init__(self, lane_keys: list[int]) -> None:
        self._lane_keys = lane_keys

    def eval(self, keys: Any) -> Any:
        counts = Counter(map(self._lane_keys.index, keys.tolist()))
        tickets = [(lane, packs.ticket(lane, count)) for lane, count in sorted(counts.items())]
        return in_first_row(len(keys), tickets)
