"""The time from Kafka to a visible row, at a steady rate of events."""

import time

import numpy as np
from confluent_kafka import Producer

from bench.contenders import Contender
from bench.data.history import Numbers, chunks
from bench.data.records import Records
from bench.data.target import Target
from bench.data.topics import Topics, send
from bench.measure.figures import Figures
from lastword.local import SupervisedProcess, Supervisor

EVENTS_PER_SECOND = 5_000
EVENTS_PER_TICK = 50
TICK_SECONDS = EVENTS_PER_TICK / EVENTS_PER_SECOND
WARM_UP_SHARE = 0.25
DRAIN_SECONDS = 60


def measure_latency(contender: Contender, topics: Topics) -> Figures:
    target = contender.job.target
    first_tick, *ticks = chunks(target.history.delivery_order, EVENTS_PER_TICK)
    topics.create_empty()
    producer, records = topics.producer(linger_ms=1), Records(target.history)
    send(producer, records.of(first_tick))
    producer.flush()
    with Supervisor("bench") as supervisor:
        process = contender.spawn(supervisor)
        process.wait_until(lambda: target.query(f"SELECT 1 FROM {target.database}.{target.dataset.tables[0]} LIMIT 1"))
        delays = _feed_and_watch(ticks, producer, records, target, process)
        producer.flush()
        process.wait_until(target.is_correct)
        contender.stop(process)
    topics.delete()
    steady = [delay for tick, delay in delays.items() if tick >= len(ticks) * WARM_UP_SHARE]
    median, p99, worst = np.percentile(steady, [50, 99, 100]) * 1000
    return {"p50_ms": median, "p99_ms": p99, "max_ms": worst, "rows_wrong": target.count_wrong_rows()}


def _feed_and_watch(
    ticks: list[Numbers], producer: Producer, records: Records, target: Target, process: SupervisedProcess
) -> dict[int, float]:
    """Follow one event of each tick, which no later event overwrites. Return each tick's delay in seconds.

    Delays count from when a tick was due, so a stall of this loop cannot flatter them.
    """
    survives = np.zeros(target.dataset.events, dtype=bool)
    survives[target.history.survivors] = True
    awaited: dict[int, int] = {}  # key: tick
    delays = {}
    sent = 0
    started = time.monotonic()
    while sent < len(ticks) or awaited:
        while sent < len(ticks) and started + sent * TICK_SECONDS <= time.monotonic():
            events = ticks[sent]
            send(producer, records.of(events))
            awaited.update(dict.fromkeys(target.history.key[events[survives[events]][:1]].tolist(), sent))
            sent += 1
        for key in target.correct_among(np.array(list(awaited))) if awaited else ():
            tick = awaited.pop(key)
            delays[tick] = time.monotonic() - (started + tick * TICK_SECONDS)
        elapsed = time.monotonic() - started
        if elapsed > len(ticks) * TICK_SECONDS + DRAIN_SECONDS:
            raise process.failure(f"had not caught up {DRAIN_SECONDS} s after the last event")
        time.sleep(TICK_SECONDS - elapsed % TICK_SECONDS)
    return delays
