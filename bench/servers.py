"""The Kafka and MySQL that every contender gets."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from lastword.local import KafkaAddress, LocalKafka, LocalMySQL, MySQLAddress, local_servers

# Durable, with a binlog, and sized so that no table waits for the buffer pool or the redo log.
MYSQL_FLAVOR = "mysql-8.4"
MYSQL_OPTIONS = (
    "--innodb-buffer-pool-size=3G",
    "--innodb-redo-log-capacity=2G",
    "--binlog-expire-logs-seconds=60",
    "--default-time-zone=+00:00",
)
KAFKA_PROPERTIES = {"log.segment.delete.delay.ms": 1000}


class Servers(NamedTuple):
    kafka: KafkaAddress
    mysql: MySQLAddress

    @property
    def addresses(self) -> str:
        return f"{self.kafka.bootstrap_servers},{self.mysql.host}:{self.mysql.port}"


@contextmanager
def open_servers(addresses: str | None) -> Iterator[Servers]:
    """Attach to the servers at another invocation's `addresses`, or start new ones."""
    if addresses:
        kafka, _, mysql = addresses.partition(",")
        yield Servers(KafkaAddress(kafka), MySQLAddress.parse(mysql))
    else:
        with local_servers(LocalKafka(KAFKA_PROPERTIES), LocalMySQL(MYSQL_FLAVOR, MYSQL_OPTIONS)) as started:
            yield Servers(*started)
