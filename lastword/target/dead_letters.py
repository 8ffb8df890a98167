"""Stores what could not be applied, byte for byte and once."""

import hashlib
from collections import Counter
from collections.abc import Sequence

import msgspec

from lastword.model.record import DeadLetter
from lastword.target.progress import Counts, record_progress
from lastword.target.session import Session

MAX_CAUSE = 4000


def store_dead_letters(session: Session, pipeline: str, job: str, letters: Sequence[DeadLetter]) -> None:
    def work() -> None:
        # In one order, so that two jobs storing the same letters do not deadlock.
        by_fingerprint = sorted({_fingerprint(pipeline, letter): letter for letter in letters}.items())
        still_open = Counter(letter.table for mark, letter in by_fingerprint if _store(session, pipeline, mark, letter))
        for table, count in sorted(still_open.items()):
            record_progress(session, job, table, 0, Counts(dead_letters=count))

    if letters:
        session.transaction(work)


def _fingerprint(pipeline: str, letter: DeadLetter) -> bytes:
    record = letter.record
    identity = pipeline, letter.table, record.topic, record.partition, record.offset, record.key, record.value
    return hashlib.sha256(msgspec.msgpack.encode(identity)).digest()


def _store(session: Session, pipeline: str, fingerprint: bytes, letter: DeadLetter) -> bool:
    """Whether the letter is open. One that was discarded stays so; one that was redriven has failed again."""
    record, cause = letter.record, letter.cause[:MAX_CAUSE]
    contents = {"record_key": record.key, "record_value": record.value, "headers": msgspec.json.encode(record.headers)}
    # Hexadecimal doubles the three contents, and together they must fit one packet.
    size = max((session.max_statement_bytes - 4 * MAX_CAUSE) // 8, 256)
    found = session.query("SELECT state FROM _lastword_dead_letters WHERE fingerprint = %s", [fingerprint])
    if found and found[0][0] == "discarded":
        return False
    origin = [fingerprint, pipeline, letter.table[:255], record.topic[:255], record.partition, record.offset]
    session.query(
        "INSERT INTO _lastword_dead_letters (fingerprint, pipeline, table_name, topic, kafka_partition, kafka_offset, "
        "record_key, record_value, headers, cause, created_at) VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s, %s, NOW(3)) "
        "ON DUPLICATE KEY UPDATE id = LAST_INSERT_ID(id), state = 'open', cause = %s",
        [*origin, *(content and content[:size] for content in contents.values()), cause, cause],
    )
    if not found:
        for name, content in contents.items():
            for part, start in enumerate(range(size, len(content or b""), size), 1):
                session.query(
                    "INSERT IGNORE INTO _lastword_dead_letter_parts VALUES (LAST_INSERT_ID(), %s, %s, %s)",
                    [name, part, (content or b"")[start : start + size]],
                )
    return True
