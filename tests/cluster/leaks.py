"""Everywhere that a secret must not be."""

import json
import zipfile

import psutil

from tests.cluster.secured import KAFKA_PASSWORD, MYSQL_PASSWORD, STORE_PASSWORD

#: The random part of each, which no quoting or escaping changes.
NEEDLES = [password.split()[1][:16].encode() for password in (KAFKA_PASSWORD, MYSQL_PASSWORD, STORE_PASSWORD)]


def files_under(*folders):
    for path in (path for folder in folders for path in folder.rglob("*")):
        try:
            if path.is_file() and not zipfile.is_zipfile(path):
                yield str(path), path.read_bytes()
        except FileNotFoundError:
            continue


def command_lines(*pids):
    for process in (one for pid in pids for one in (psutil.Process(pid), *psutil.Process(pid).children(True))):
        try:
            yield f"process {process.pid}", " ".join(process.cmdline()).encode()
        except psutil.NoSuchProcess:
            continue


def rest_pages(rest, job):
    paths = ["/jobmanager/config", "/jobmanager/environment", "/jobmanager/thread-dump", f"/jobs/{job}"]
    pages = ("config", "plan", "exceptions", "checkpoints", "checkpoints/config", "jobmanager/config", "accumulators")
    paths += [f"/jobs/{job}/{page}" for page in pages]
    for worker in rest.call("/taskmanagers")["taskmanagers"]:
        paths += [f"/taskmanagers/{worker['id']}", f"/taskmanagers/{worker['id']}/thread-dump"]
    for path in paths:
        yield path, json.dumps(rest.call(path)).encode()


def holding(places, needles=NEEDLES):
    return [name for name, content in places if any(needle in content for needle in needles)]
