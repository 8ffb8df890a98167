"""The pipeline's `properties`, for Flink's Kafka client and for ours."""

from typing import Any

from lastword.config import KafkaSource

CONNECT_SECONDS = 5


def flink_properties(source: KafkaSource) -> dict[str, str]:
    return {
        "bootstrap.servers": source.bootstrap_servers,
        # The defaults of 500 records and a 64 kB socket buffer leave a backlog waiting on hand-offs.
        "max.poll.records": "4000",
        "receive.buffer.bytes": "-1",
        **{name: value.reveal() for name, value in source.properties.items()},
        "isolation.level": "read_committed",
        "allow.auto.create.topics": "false",
    }


def client_settings(source: KafkaSource) -> dict[str, Any]:
    return {
        "bootstrap_servers": [server.strip() for server in source.bootstrap_servers.split(",")],
        "bootstrap_timeout_ms": CONNECT_SECONDS * 1000,
        "client_id": "lastword",
    }
