"""Flink inside one command: a JVM that cannot outlive this process, listening on loopback only."""

import ctypes
import importlib
import logging
import os
import re
import sys
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

import yaml

from lastword.engine.classpath import ClassArchive, embedded_classpath, flink_home
from lastword.engine.settings import conf_folder, configured
from lastword.local.supervisor import Supervisor
from lastword.toolchain import java

#: With no more workers than this, they run as threads of this process: that saves starting a Python for each.
MAX_THREAD_WORKERS = 2
# glibc hands large buffers back to the kernel, and faulting them in again costs more than the copy into them.
_MALLOC = {"MALLOC_TRIM_THRESHOLD_": (-1, 256 << 20), "MALLOC_MMAP_THRESHOLD_": (-3, 32 << 20)}
_EMBEDDED = {
    "execution.target": "local",
    "rest.bind-port": "0",
    # The command restarts the job itself, and only for faults that a person need not mend.
    "restart-strategy.type": "none",
    "python.executable": sys.executable,
    "python.client.executable": sys.executable,
}


class EmbeddedFlink:
    """Entering starts the JVM without waiting for it. PyFlink allows one for each process."""

    def __init__(self, overrides: Mapping[str, str], jar_groups: Sequence[str], log: Path | None = None) -> None:
        self.settings = configured() | _EMBEDDED | dict(overrides)
        self._jar_groups = jar_groups
        self._log = log
        self._exit = ExitStack()

    def __enter__(self) -> Self:
        # Py4J logs a stack trace to the root logger whenever the JVM goes away, also when we end it.
        logging.getLogger().addHandler(logging.NullHandler())
        with ExitStack() as cleanup:
            self._supervisor = cleanup.enter_context(Supervisor("flink"))
            self.folder = self._supervisor.folder
            self.log = self._log or self.folder / "flink.log"
            self._start()
            self._exit = cleanup.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._exit.close()

    def _start(self) -> None:
        home, folder = flink_home(), self.folder
        self.archive = ClassArchive(embedded_classpath(self._jar_groups), folder)
        (folder / "config.yaml").write_text(yaml.safe_dump({"io.tmp.dirs": str(folder), **self.settings}))
        for name, (option, size) in _MALLOC.items():
            os.environ.setdefault(name, str(size))
            with suppress(AttributeError):
                ctypes.CDLL(None).mallopt(option, size)
        # Workers run in a folder of Flink's choosing, and must find the modules of users' own formats.
        os.environ["PYTHONPATH"] = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
        os.environ |= {"FLINK_HOME": str(home), "FLINK_CONF_DIR": str(folder)}
        os.environ |= {f"FLINK_{name.upper()}_DIR": str(home / name) for name in ("lib", "opt", "bin")}
        os.environ["FLINK_PLUGINS_DIR"] = str(home / "plugins" if self._reports_metrics else folder / "plugins")
        command = [
            str(java()),
            "-XX:+IgnoreUnrecognizedVMOptions",
            "-Xms1g",
            "-Xmn600m",
            "--add-opens=jdk.proxy2/jdk.proxy2=ALL-UNNAMED",
            *self.settings.get("env.java.opts.all", "").split(),
            f"-Djava.io.tmpdir={folder}",
            f"-Dlog.file={self.log}",
            f"-Dlog4j.configurationFile={conf_folder() / 'log4j.properties'}",
            *self.archive.jvm_options(),
            "org.apache.flink.client.python.PythonGatewayServer",
        ]
        self._port_file = folder / "gateway"
        self.jvm = self._supervisor.spawn(
            "Flink", command, os.environ | {"_PYFLINK_CONN_INFO_PATH": str(self._port_file)}
        )
        self._connecting = ThreadPoolExecutor(1).submit(self._connect)

    @property
    def _reports_metrics(self) -> bool:
        return any(key.startswith("metrics.reporter") for key in self.settings)

    def _connect(self) -> None:
        from pyflink.java_gateway import get_gateway

        self.jvm.wait_until(self._port_file.exists)
        os.environ["PYFLINK_GATEWAY_PORT"] = str(int.from_bytes(self._port_file.read_bytes()[:4]))
        get_gateway()

    def environment(self, settings: Mapping[str, str] = {}) -> Any:
        """A new StreamExecutionEnvironment."""
        self._connecting.result()
        from pyflink.common import Configuration
        from pyflink.datastream import StreamExecutionEnvironment

        configuration = Configuration()
        for key, value in settings.items():
            configuration.set_string(key, value)
        # PyFlink's own pool of thread workers listens on every interface.
        os.environ["_python_worker_execution_mode"] = "process"  # noqa: SIM112
        workers = (self.settings | dict(settings)).get("parallelism.default", "1")
        if workers.isdigit() and int(workers) <= MAX_THREAD_WORKERS:
            configuration.set_string("python.loopback-server.address", self._thread_workers())
        return StreamExecutionEnvironment.get_execution_environment(configuration)

    def _thread_workers(self) -> str:
        import grpc

        if not hasattr(self, "_pool"):
            self._pool = grpc.server(ThreadPoolExecutor(64))
            self._pool_address = f"127.0.0.1:{self._pool.add_insecure_port('127.0.0.1:0')}"
            # Importing Beam takes as long as planning the job, so the two overlap.
            threading.Thread(target=self._serve_workers, daemon=True).start()
        return self._pool_address

    def _serve_workers(self) -> None:
        pool = importlib.import_module("pyflink.fn_execution.beam.beam_worker_pool_service")
        register = pool.beam_fn_api_pb2_grpc.add_BeamFnExternalWorkerPoolServicer_to_server
        register(pool.BeamFnLoopbackWorkerPoolServicer(), self._pool)
        self._pool.start()


def root_cause(flink_error: str) -> str:
    """The last line that names an exception, out of a Java and a Python stack trace."""
    named = re.findall(r"^(?:Caused by: |: )?((?:[\w$]+\.)*[\w$]*(?:Exception|Error)\b.*)$", flink_error, re.MULTILINE)
    return str(named[-1] if named else flink_error.strip().partition("\n")[0])[:600]
