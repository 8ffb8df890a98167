"""A stand-in for a schema registry with Confluent's API, on loopback."""

import json
import threading
from collections.abc import Iterable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self


class Registry:
    def __init__(self, schemas: Iterable[str] = ()) -> None:
        """`schemas` are texts, numbered from 1."""
        self.answers: dict[str, Any] = {f"/schemas/ids/{n}": {"schema": text} for n, text in enumerate(schemas, 1)}
        #: Statuses to answer with before anything else; None hangs up.
        self.faults: list[int | None] = []
        #: Each one's path and login.
        self.requests: list[tuple[str, str | None]] = []
        registry = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                registry.requests.append((self.path, self.headers["Authorization"]))
                status, body = registry._answer(self.path)
                if status:
                    self.send_response(status)
                    self.end_headers()
                    self.wfile.write(body.encode())

            def log_message(self, *arguments: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, path: str) -> tuple[int | None, str]:
        if self.faults:
            return self.faults.pop(0), "<html>"
        if path in self.answers:
            return 200, json.dumps(self.answers[path])
        return 404, '{"error_code": 40403, "message": "Schema not found"}'
