"""The usual exactly-once consumer: for each event, one transaction with its id and its effect."""

import json
import sys
from decimal import Decimal

import pymysql
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition


def consume(bootstrap_servers: str, topic: str, host: str, port: str, user: str, database: str) -> None:
    connection = pymysql.connect(host=host, port=int(port), user=user, database=database, ssl_disabled=True)
    cursor = connection.cursor()
    cursor.execute("CREATE TABLE handled (id VARBINARY(36) PRIMARY KEY)")
    consumer = Consumer({"bootstrap.servers": bootstrap_servers, "group.id": "bench", "enable.auto.commit": False})
    numbers = consumer.list_topics(topic).topics[topic].partitions
    partitions = [TopicPartition(topic, number, OFFSET_BEGINNING) for number in numbers]
    remaining = sum(consumer.get_watermark_offsets(partition)[1] for partition in partitions)
    consumer.assign(partitions)
    while remaining:
        for message in consumer.consume(min(remaining, 1000), timeout=1):
            remaining -= 1
            event = json.loads(json.loads(message.value() or b"")["payload"], parse_float=Decimal)
            if cursor.execute("INSERT IGNORE INTO handled VALUES (%s)", [dict(message.headers() or ())["id"]]):
                cursor.execute(
                    "INSERT INTO balances (id, balance) VALUES (%(account_id)s, %(amount)s) "
                    "ON DUPLICATE KEY UPDATE balance = balance + %(amount)s",
                    event,
                )
            connection.commit()
    consumer.close()


if __name__ == "__main__":
    consume(*sys.argv[1:])
