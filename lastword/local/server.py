"""The life cycle that local servers share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self, TypeVar

from lastword.local.supervisor import SupervisedProcess, Supervisor


class LocalServer(ABC):
    """A context manager: the server is ready on entry, and gone with its data on exit."""

    name: str
    supervisor: Supervisor
    process: SupervisedProcess

    @abstractmethod
    def prepare(self) -> None:
        """Write configuration and initial data into `folder`. Called once."""

    @abstractmethod
    def spawn(self) -> SupervisedProcess:
        """Start the server through `supervisor`. Called again for each restart."""

    @abstractmethod
    def is_ready(self) -> bool: ...

    @property
    def folder(self) -> Path:
        return self.supervisor.folder

    @property
    def pid(self) -> int:
        return self.process.pid

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            self._launch(cleanup)
            self.process.wait_until(self.is_ready)
            cleanup.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self.supervisor.close()

    def kill(self) -> None:
        """Crash the server, keeping its data."""
        self.process.kill()

    def start(self) -> None:
        """Start again after `kill`, on the same data and port."""
        self.process = self.spawn()
        self.process.wait_until(self.is_ready)

    def _launch(self, cleanup: ExitStack) -> None:
        self.supervisor = cleanup.enter_context(Supervisor(self.name))
        self.prepare()
        self.process = self.spawn()


First = TypeVar("First", bound=LocalServer)
Second = TypeVar("Second", bound=LocalServer)


@contextmanager
def local_servers(first: First, second: Second) -> Iterator[tuple[First, Second]]:
    """Enter two servers, letting them boot at the same time."""
    with ExitStack() as cleanup:
        for server in (first, second):
            server._launch(cleanup)
        for server in (first, second):
            server.process.wait_until(server.is_ready)
        yield first, second
