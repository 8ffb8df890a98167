"""Stands in for a PyFlink worker process: asks for a thread, and lives as long as that does. Imports nothing of ours."""

import json
import os
import socket
import sys

if __name__ == "__main__":
    options = dict(argument.split("=", 1) for argument in sys.argv[2:] if "=" in argument)
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(sys.argv[1])
        connection.sendall(json.dumps([options, dict(os.environ)]).encode() + b"\n")
        sys.exit(connection.makefile().read() or 0)
