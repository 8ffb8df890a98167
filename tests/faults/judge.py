"""Compares the target with the source, and reads the audit trail. Uses nothing of lastword's."""

from typing import NamedTuple


class Write(NamedTuple):
    """A line of the audit table. A delete has the revision of the row that it removed."""

    table: str
    key: str
    deleted: bool
    revision: int
    born: int


def wrong_rows(table, source_rows, target_rows):
    wanted, stored = ({row[0]: tuple(row) for row in rows} for rows in (source_rows, target_rows))
    return [
        f"{table} {key!r} is {stored.get(key, 'absent')!s:.90} and should be {wanted.get(key, 'absent')!s:.90}"
        for key in sorted(wanted.keys() | stored.keys())
        if wanted.get(key) != stored.get(key)
    ]


def wrong_writes(writes, committed):
    """`writes` are in the order in which they were made. `committed` holds every state that the source has had."""
    last, found = {}, []
    for write in writes:
        row = f"{write.table} {write.key!r}"
        before = last.get((write.table, write.key))
        last[write.table, write.key] = write
        if (write.table, write.key, write.revision, write.born) not in committed:
            found.append(f"{row} got revision {write.revision}, which the source never committed")
        elif before and write.revision < before.revision:
            found.append(f"{row} went back from revision {before.revision} to {write.revision}")
        elif before and before.deleted and write.born == before.born:
            found.append(f"{row} came back at revision {write.revision} after it was deleted")
    return found
