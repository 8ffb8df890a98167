"""Real servers on free loopback ports, for the demo, the sandbox, the tests and the benchmark."""

from lastword.local.broker import KafkaAddress, LocalKafka
from lastword.local.database import LocalMySQL, MySQLAddress
from lastword.local.ports import LOOPBACK, free_port, is_listening
from lastword.local.server import LocalServer, local_servers
from lastword.local.supervisor import SupervisedProcess, Supervisor

__all__ = [
    "LOOPBACK",
    "KafkaAddress",
    "LocalKafka",
    "LocalMySQL",
    "LocalServer",
    "MySQLAddress",
    "SupervisedProcess",
    "Supervisor",
    "free_port",
    "is_listening",
    "local_servers",
]
