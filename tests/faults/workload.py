"""Random transactions on PostgreSQL. One thread interleaves several connections, so a seed fixes the whole history."""

import random
import threading
from dataclasses import dataclass, field
from decimal import Decimal

import psycopg

from tests.faults.schema import EVENTS, SOURCE, TABLES

#: Few keys, so that a stale change nearly always has a newer one to damage.
KEYS = {
    "accounts": list(range(60)),
    "documents": [f"{stem}{number}" for stem in ("doc", "Doc", "döc ") for number in range(5)],
    "sessions": list(range(20)),
}
CONNECTIONS = 3
#: Enough for PostgreSQL to store the value out of line, and so to leave it out of updates that do not change it.
TOASTED_BYTES = 1500


@dataclass
class _Transaction:
    connection: psycopg.Connection
    #: No other transaction touches these keys, since the one thread would wait for itself.
    locked: set = field(default_factory=set)
    #: Table, key, revision and born of each row written.
    states: list = field(default_factory=list)
    changes: int = 0


class Workload:
    def __init__(self, source, seed, steps_per_second):
        self._random = random.Random(seed)
        self._pause = 1 / steps_per_second
        with source.connect() as connection:
            connection.execute(SOURCE)
        self._transactions = [_Transaction(source.connect(autocommit=False)) for _ in range(CONNECTIONS)]
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._failure = None
        self.revision = 0
        self.changes = 0
        #: Every state that a row has had in the source.
        self.committed = set()

    def fill(self, steps):
        """Rows for the connector's initial snapshot."""
        for _ in range(steps):
            self._step()
        self._commit_all()

    def start(self):
        self._thread.start()

    def stop(self):
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join()
        for transaction in self._transactions:
            transaction.connection.close()
        self.check()

    def check(self):
        if self._failure:
            raise self._failure

    def _run(self):
        try:
            while not self._stopping.wait(self._pause):
                self._step()
            self._commit_all()
        except Exception as error:
            self._failure = error

    def _step(self):
        self.revision += 1
        transaction, luck = self._random.choice(self._transactions), self._random.random()
        if luck < 0.002:
            self._commit_all()
            self._execute(transaction, "TRUNCATE sessions")
            self._end(transaction, commit=True)
        elif luck < 0.15:
            event = self.revision, self._random.randrange(10), self._random.randint(1, 10**6)
            self._execute(transaction, f"INSERT INTO {self._random.choice(EVENTS)} VALUES (%s, %s, %s)", event)
        elif luck < 0.35:
            self._write(transaction, "visits", "INSERT INTO visits VALUES (%s, %s, %s)", [self.revision] * 3)
        else:
            self._change(transaction, self._random.choices(list(KEYS), weights=(6, 2, 2))[0])
        if self._random.random() < 0.4:
            self._end(transaction, commit=self._random.random() < 0.9)

    def _change(self, transaction, table):
        key_column, (key, other_key) = TABLES[table][0], self._lock_two(transaction, table)
        if key is None:
            return
        query = f"SELECT {key_column} FROM {table} WHERE {key_column} IN (%s, %s)"
        present = {found for (found,) in transaction.connection.execute(query, (key, other_key))}
        values, luck = {"revision": self.revision, **self._values(table)}, self._random.random()
        if key not in present:
            values |= {key_column: key, "born": self.revision}
            statement = f"INSERT INTO {table} ({', '.join(values)}) VALUES ({', '.join(['%s'] * len(values))})"
            self._write(transaction, table, statement, [*values.values()])
        elif luck < 0.2:
            self._execute(transaction, f"DELETE FROM {table} WHERE {key_column} = %s", [key])
        else:
            if table == "accounts" and luck < 0.4 and other_key not in present:
                values |= {key_column: other_key, "born": self.revision}
            if table == "documents" and luck < 0.8:
                del values["body"]
            statement = f"UPDATE {table} SET {', '.join(f'{name} = %s' for name in values)} WHERE {key_column} = %s"
            self._write(transaction, table, statement, [*values.values(), key])

    def _lock_two(self, transaction, table):
        taken = set().union(*(other.locked for other in self._transactions if other is not transaction))
        free = [key for key in KEYS[table] if (table, key) not in taken]
        if len(free) < 2:
            return None, None
        keys = self._random.sample(free, 2)
        transaction.locked.update((table, key) for key in keys)
        return keys

    def _values(self, table):
        if table == "accounts":
            note = self._random.choice([None, "", "it's 100% \\ 🙂", f"note {self.revision}"])
            return {"balance": Decimal(self._random.randint(-(10**8), 10**8)).scaleb(-2), "note": note}
        return {"body": self._random.randbytes(TOASTED_BYTES).hex()} if table == "documents" else {}

    def _write(self, transaction, table, statement, values):
        returning = f" RETURNING {TABLES[table][0]}::text, revision, born"
        transaction.states.append((table, *self._execute(transaction, statement + returning, values).fetchone()))

    def _execute(self, transaction, statement, values=None):
        transaction.changes += 1
        return transaction.connection.execute(statement, values)

    def _commit_all(self):
        for transaction in self._transactions:
            self._end(transaction, commit=True)

    def _end(self, transaction, commit):
        if commit:
            self.committed.update(transaction.states)
            self.changes += transaction.changes
            transaction.connection.commit()
        else:
            transaction.connection.rollback()
        transaction.locked, transaction.states, transaction.changes = set(), [], 0
