"""The target and the topics change behind the back of `lastword run`."""

from contextlib import closing

import psutil
import pytest
from kafka import KafkaAdminClient, TopicPartition

from tests.faults.processes import frozen
from tests.support.commands import Running, create_topic, kafka_source, lastword, produce, wait_for
from tests.support.dump import dump, restore
from tests.support.messages import upsert

pytestmark = pytest.mark.flink

SETTINGS = {
    "parallelism.default": 1,
    "execution.checkpointing.interval": "2 s",
    "execution.checkpointing.min-pause": "0 s",
}


class Shop:
    """One topic in which change n inserts row n, and the pipeline that copies it."""

    def __init__(self, kafka, target):
        self._kafka, self._target = kafka, target
        self.topic = f"{target.database}.items"
        self.file = target.pipeline_file(source=kafka_source(kafka, target.database))
        self._sent = []
        create_topic(kafka, self.topic)

    def run(self):
        return Running("run", self.file, *(f"-D{key}={value}" for key, value in SETTINGS.items()))

    def send(self, count):
        keys = range(len(self._sent) + 1, len(self._sent) + 1 + count)
        produce(self._kafka, [upsert(key, key, topic=self.topic) for key in keys])
        self._sent += keys

    def keys(self):
        return [key for (key,) in self._target.rows(columns="id")]

    def is_whole(self):
        return self.keys() == self._sent

    def expire(self, before_offset):
        with self._admin() as admin:
            admin.delete_records({TopicPartition(self.topic, 0): before_offset})

    def recreate_topic(self):
        with self._admin() as admin:
            admin.delete_topics([self.topic])
            wait_for(lambda: self.topic not in admin.list_topics())
        create_topic(self._kafka, self.topic)

    def _admin(self):
        return closing(KafkaAdminClient(bootstrap_servers=self._kafka.bootstrap_servers))


@pytest.fixture
def shop(kafka, target):
    return Shop(kafka, target)


def test_a_target_restored_under_newer_state_then_broken_and_mended(shop, target):
    shop.send(2)
    with shop.run() as job:
        job.until(shop.is_whole)
        backup = dump(target)
        shop.send(2)
        job.until(shop.is_whole)
        assert job.interrupt() == 0

    restore(target, backup)
    shop.send(1)
    with shop.run() as job:
        job.until(lambda: "lastword replay" in job.output())
        assert shop.keys() == [1, 2, 5]
        assert lastword("replay", shop.file, "-D", "parallelism.default=1").returncode == 0
        assert shop.is_whole()
        assert target.rows("_lastword_notices") == []

        target.query("RENAME TABLE items TO away")
        shop.send(2)
        assert job.wait() == 2
        assert "table items was dropped or renamed" in job.output()

    target.query("RENAME TABLE away TO items")
    with shop.run() as job:
        job.until(shop.is_whole)


def test_a_recreated_topic_is_read_again_and_expired_offsets_stop_the_job(shop):
    shop.send(3)
    with shop.run() as job:
        job.until(shop.is_whole)
        # The new topic grows past the job's offset before the job looks, so Kafka itself has no complaint.
        with frozen(psutil.Process(job.process.pid)):
            shop.recreate_topic()
            shop.send(5)
        job.until(lambda: "made anew" in job.output())

    with shop.run() as job:
        job.until(shop.is_whole)
        assert job.interrupt() == 0

    written = shop.keys()
    shop.send(3)
    shop.expire(before_offset=7)
    with shop.run() as job:
        assert job.wait() == 2
        assert "retention deleted them" in job.output()
    assert shop.keys() == written
