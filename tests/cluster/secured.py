"""A Kafka and a MySQL that ask for TLS and passwords."""

import secrets
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

from kafka import KafkaAdminClient
from kafka.admin import ScramMechanism, UserScramCredentialUpsertion

from lastword.local import LOOPBACK, LocalKafka, LocalMySQL, free_port, local_servers
from lastword.toolchain import java
from tests.cluster.certificates import Authority

KAFKA_PASSWORD, MYSQL_PASSWORD, STORE_PASSWORD = (f"pw {secrets.token_hex(8)}'#" for _ in range(3))
PLAIN = "org.apache.kafka.common.security.plain.PlainLoginModule"
SCRAM = "org.apache.kafka.common.security.scram.ScramLoginModule"


def login(module, password):
    return f'{module} required username="sync" password="{password}";'


class Secured:
    """Kafka's own address stays open, for the test's producer. `sasl` and `mutual` are its guarded listeners."""

    def __init__(self, folder):
        self.authority, self.stranger = Authority(folder, "ours"), Authority(folder, "theirs")
        self.client = self.authority.issue("client", STORE_PASSWORD)
        server = self.authority.issue("server", "server")
        port = free_port()
        self.sasl, self.mutual, controller = (f"{LOOPBACK}:{free_port()}" for _ in range(3))
        listeners = f"PLAINTEXT://{LOOPBACK}:{port},SASL_SSL://{self.sasl},SSL://{self.mutual}"
        broker = {
            "listeners": f"{listeners},CONTROLLER://{controller}",
            "controller.quorum.voters": f"1@{controller}",
            "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": f'{PLAIN} required user_sync="{KAFKA_PASSWORD}";',
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": f"{SCRAM} required;",
            "listener.name.ssl.ssl.client.auth": "required",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": server["pem"],
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.authority.pem,
        }
        self.kafka = LocalKafka(broker, port)
        tls = [f"--ssl-ca={self.authority.pem}", f"--ssl-cert={server['cert']}", f"--ssl-key={server['key']}"]
        self.mysql = LocalMySQL(options=tls)
        self.trust = {"ssl.truststore.type": "PEM", "ssl.truststore.location": self.authority.pem}
        self.truststore = str(folder / "trust.p12")

    @contextmanager
    def running(self):
        keytool = [Path(java()).with_name("keytool"), "-importcert", "-noprompt", "-file", self.authority.pem]
        subprocess.run([*keytool, "-keystore", self.truststore, "-storepass", STORE_PASSWORD], check=True)
        with local_servers(self.kafka, self.mysql):
            with closing(KafkaAdminClient(bootstrap_servers=self.kafka.bootstrap_servers)) as admin:
                user = UserScramCredentialUpsertion("sync", ScramMechanism.SCRAM_SHA_512, KAFKA_PASSWORD)
                admin.alter_user_scram_credentials([user])
            with self.mysql.connect() as connection:
                for name, demand in (("sync", "SSL"), ("certified", "X509")):
                    connection.cursor().execute(
                        f"CREATE USER {name} IDENTIFIED BY %s REQUIRE {demand}", [MYSQL_PASSWORD]
                    )
                    connection.cursor().execute(f"GRANT ALL ON *.* TO {name}")
            yield self

    def sasl_properties(self, password, mechanism="SCRAM-SHA-512"):
        jaas = login(PLAIN if mechanism == "PLAIN" else SCRAM, password)
        return {"security.protocol": "SASL_SSL", "sasl.mechanism": mechanism, "sasl.jaas.config": jaas, **self.trust}

    def mutual_properties(self, password=STORE_PASSWORD):
        return {
            "security.protocol": "SSL",
            "ssl.truststore.location": self.truststore,
            "ssl.truststore.password": password,
            "ssl.keystore.location": self.client["p12"],
            "ssl.keystore.password": password,
        }
