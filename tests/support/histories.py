"""Histories that a PostgreSQL connector can produce, with the table that they leave at the source."""

from hypothesis import strategies as st

from tests.support.messages import UNAVAILABLE, change

_STEP = st.tuples(
    st.sampled_from(["write", "write", "touch", "touch", "delete", "truncate", "snapshot"]), st.integers(1, 2)
)


def play(steps, reemit_from=None):
    """`touch` leaves the TOASTed column alone. After `reemit_from`, the connector restarts and sends the rest again."""
    records, streamed, table = [], [], {}
    for number, (step, key) in enumerate(steps, 1):
        lsn, event = number * 10, None
        if step == "snapshot":
            records += [change("r", lsn, row) for row in table.values()]
            # A connector does not go back before a snapshot that it has finished.
            streamed = []
        elif step == "truncate":
            table, event = {}, ("t", lsn, {"id": 0, "value": "", "big": ""})
        elif step == "delete":
            event = ("d", lsn, table.pop(key)) if key in table else None
        elif step == "touch" and key in table:
            table[key] = table[key] | {"value": f"v{lsn}"}
            event = "u", lsn, table[key] | {"big": UNAVAILABLE}
        else:
            op, table[key] = "u" if key in table else "c", {"id": key, "value": f"v{lsn}", "big": f"big{lsn}"}
            event = op, lsn, table[key]
        if event:
            streamed.append(event)
            records.append(change(*event))
    if reemit_from is not None:
        records += [change(*event, ts_ns=1_900_000_000 * 10**9 + event[1]) for event in streamed[reemit_from:]]
    return records, sorted(tuple(row.values()) for row in table.values())


def histories(max_steps):
    return st.builds(play, st.lists(_STEP, min_size=1, max_size=max_steps), st.none() | st.integers(0, max_steps))
