"""Deals a range of Kafka's partitions out to workers."""

from collections.abc import Mapping

from lastword.source import Spans

#: Flink takes all of a chunk's packs from a worker before it hands out the next, so a chunk bounds what it buffers.
CHUNK_BYTES = 100 << 20
#: Also covers what a record costs whatever its size.
_LEAST_RECORD_BYTES = 1000
MAX_CHUNK_RECORDS = CHUNK_BYTES // _LEAST_RECORD_BYTES + 1


def chunks_of(spans: Spans, record_bytes: Mapping[str, int], workers: int) -> list[Spans]:
    """The spans laid end to end and cut into equal parts, the same number for each worker."""
    weights = {partition: max(record_bytes.get(partition[0], 0), _LEAST_RECORD_BYTES) for partition in spans}
    total = sum((end - start) * weights[partition] for partition, (start, end) in spans.items())
    count = max(-(-total // (CHUNK_BYTES * workers)), 1) * workers
    size, laid = -(-total // count), 0
    chunks: list[Spans] = [{} for _ in range(count)]
    for partition, (first, end) in spans.items():
        start = first
        while start < end:
            number, filled = divmod(laid, size)
            taken = min(-(-(size - filled) // weights[partition]), end - start)
            chunks[number][partition] = start, start + taken
            start, laid = start + taken, laid + taken * weights[partition]
    return chunks
