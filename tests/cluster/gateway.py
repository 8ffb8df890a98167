"""Takes what Flink's Prometheus reporter pushes. Its other form, which is scraped, listens on every interface."""

import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Gateway(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Pushes)
        self.pages = {}
        reporter = "metrics.reporter.prometheus"
        self.settings = {
            f"{reporter}.factory.class": "org.apache.flink.metrics.prometheus.PrometheusPushGatewayReporterFactory",
            f"{reporter}.hostUrl": f"http://127.0.0.1:{self.server_port}",
            f"{reporter}.interval": "3 s",
        }
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def samples(self):
        """Name, labels and value."""
        return re.findall(r"^(flink_\w+)(\{.*\})? (\S+)$", "\n".join(list(self.pages.values())), re.MULTILINE)

    def of_table(self, table, metric):
        wanted = f"flink_taskmanager_job_task_operator_lastword_table_{metric}"
        return sum(float(n) for name, labels, n in self.samples() if name == wanted and f'table="{table}"' in labels)


class _Pushes(BaseHTTPRequestHandler):
    def do_PUT(self):
        self.server.pages[self.path] = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.send_response(202)
        self.end_headers()

    def log_message(self, *arguments):
        pass
