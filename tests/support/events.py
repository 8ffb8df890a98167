"""Event records, and a route that adds their amounts to balances."""

import json
from collections import Counter

from tests.support.corpus import expected_of

TOPIC = "outbox.event.account"
BALANCES = "CREATE TABLE balances (id BIGINT PRIMARY KEY, balance {} NOT NULL)"
ADD = (
    "INSERT INTO balances (id, balance) VALUES (:account_id, :amount)\n"
    "ON DUPLICATE KEY UPDATE balance = balance + :amount\n"
)


def event(message_id, payload, key="1", topic=TOPIC, **more):
    """`payload` is JSON text, or something to write as JSON."""
    value = payload if isinstance(payload, str) else json.dumps(payload)
    headers = {} if message_id is None else {"id": str(message_id)}
    return {"topic": topic, "key": key, "value": value, "headers": headers} | more


def deposit(message_id, account, amount, **more):
    """`amount` goes into the JSON as it is written."""
    return event(message_id, f'{{"account_id": {account}, "amount": {amount}}}', str(account), **more)


def events_route(apply=ADD, topic=r"outbox\.event\.account", **keys):
    route = {"source-topic": topic, "mode": "events"} | ({"apply": apply} if apply else {})
    return [route | {name.replace("_", "-"): value for name, value in keys.items()}]


def outbox_balances():
    """What the source's outbox table in the pg-outbox capture adds up to."""
    sums = Counter()
    for row in expected_of("pg-outbox")["outbox"]["rows"]:
        sums[row["payload"]["account_id"]] += row["payload"]["amount"]
    return sorted(sums.items())
