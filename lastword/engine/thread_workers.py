"""Runs PyFlink's Python workers as threads of this process.

PyFlink can do that itself, but its pool listens on every interface, and each worker still starts a Python that
imports Beam only to call the pool. Here Flink starts `worker_stub.py` instead, which calls a socket in a private folder.
"""

import importlib
import json
import shlex
import socket
import sys
import threading
from pathlib import Path

from lastword.engine import worker_stub


def serve_workers(folder: Path) -> Path:
    """Returns the program to give Flink as its Python."""
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(folder / "workers"))
    listener.listen()
    threading.Thread(target=_accept, args=[listener], daemon=True).start()

    python, stub = shlex.quote(sys.executable), shlex.join([worker_stub.__file__, str(folder / "workers")])
    program = folder / "python"
    program.write_text(
        f'#!/bin/sh\n[ "$2" = pyflink.fn_execution.beam.beam_boot ] && exec {python} -I -S {stub} "$@"\n'
        f'exec {python} "$@"\n'
    )
    program.chmod(0o700)
    return program


def _accept(listener: socket.socket) -> None:
    # Importing Beam takes about as long as starting the JVM and planning the job, so it overlaps them.
    importlib.import_module("pyflink.fn_execution.beam.beam_worker_pool_service")
    importlib.import_module("pandas")
    while True:
        threading.Thread(target=_work, args=[listener.accept()[0]], daemon=True).start()


def _work(connection: socket.socket) -> None:
    from pyflink.fn_execution.beam import beam_worker_pool_service as pool

    with connection, connection.makefile() as reader:
        options, environment = json.loads(reader.readline())
        request = pool.beam_fn_api_pb2.StartWorkerRequest(
            worker_id=options["--id"],
            provision_endpoint=pool.endpoints_pb2.ApiServiceDescriptor(url=options["--provision_endpoint"]),
            params=environment | {"SEMI_PERSISTENT_DIRECTORY": options.get("--semi_persist_dir", "/tmp")},
        )
        connection.sendall(pool.BeamFnLoopbackWorkerPoolServicer().StartWorker(request, None).error.encode())
