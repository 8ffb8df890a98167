"""jobs/order_saga.yaml, with this test as the stock and payment services."""

import json
from pathlib import Path

import yaml

from lastword.config import load_pipeline
from lastword.events.rules import rules_of
from tests.support.events import event

JOBS = Path(__file__).parents[2] / "jobs"
#: By command and order.
ANSWERS = {
    "ReserveStock": {1: "StockReserved", 2: "OutOfStock", 3: "StockReserved"},
    "ChargePayment": {1: "PaymentCharged", 3: "PaymentDeclined"},
    "ReleaseStock": {3: "StockReleased"},
}


def test_each_step_replies_once_although_every_message_is_repeated(target):
    for statement in (JOBS / "order_saga.sql").read_text().split(";\n")[:-1]:
        target.query(statement)
    route = yaml.safe_load((JOBS / "order_saga.yaml").read_text())["route"]
    log = [event(None, f'{{"order_id": {order}, "total": 19.90}}', str(order), "saga.orders") for order in (1, 2, 3)]
    answered = 0
    for _ in range(4):
        target.apply(log + log, route=route)
        outbox = target.query("SELECT id, aggregatetype, aggregateid, type, payload FROM outbox ORDER BY id")
        for number, service, order, command, _ in outbox[answered:]:
            if command in ANSWERS:
                answer = {"order_id": int(order), "type": ANSWERS[command][int(order)]}
                log += [event(f"{number}{attempt}", answer, order, f"saga.{service}") for attempt in "ab"]
        answered = len(outbox)

    assert target.rows("sagas", "order_id, state") == [(1, "confirmed"), (2, "rejected"), (3, "rejected")]
    assert {order: [row[3] for row in outbox if row[2] == order] for order in "123"} == {
        "1": ["ReserveStock", "ChargePayment", "OrderConfirmed"],
        "2": ["ReserveStock", "OrderRejected"],
        "3": ["ReserveStock", "ChargePayment", "ReleaseStock", "OrderRejected"],
    }
    assert [json.loads(row[4])["total"] for row in outbox if row[3] == "ChargePayment"] == ["19.90"] * 2
    assert target.causes() == []


def test_the_pipeline_file_loads(monkeypatch):
    for name in ("MYSQL_HOST", "MYSQL_PORT", "MYSQL_USER", "MYSQL_PASSWORD", "MYSQL_DATABASE"):
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("KAFKA_SERVERS", "kafka:9092")
    assert [len(rules_of(route).statements) for route in load_pipeline(JOBS / "order_saga.yaml").routes] == [2, 4]
