"""The command line."""

import argparse
from pathlib import Path

from bench.contenders import PEERS
from bench.trials import BARE_INSERT
from bench.workloads import workloads

WORKLOADS = list(workloads(scale=1, schemas=True))
CONTENDERS = ["lastword", *(peer.name for peer in PEERS), BARE_INSERT]
ENCODINGS = ["schemas", "plain"]
QUICK = {"scale": 0.05, "runs": 1, "encodings": ["schemas"]}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description="Measure lastword beside the Java sinks.")
    add = parser.add_argument
    add("--quick", action="store_true", help="one run at a twentieth of the size, with schemas only")
    add("--only", nargs="+", choices=WORKLOADS, default=WORKLOADS, metavar="WORKLOAD", help=", ".join(WORKLOADS))
    add("--contenders", nargs="+", choices=CONTENDERS, default=CONTENDERS, help="the others keep their stored runs")
    add("--encodings", nargs="+", choices=ENCODINGS, default=ENCODINGS, help="JSON with schemas, or without")
    add("--runs", type=int, default=3, help="runs of each trial (default: 3)")
    add("--scale", type=float, default=1.0, help="multiplies the numbers of events and keys")
    add("--missing", action="store_true", help="measure only the trials that have no stored runs")
    add("--output", type=Path, default=Path(__file__).parent, help="the folder of results.json and measurements.json")
    add("--attach", metavar="KAFKA,MYSQL", help="use the servers of --serve, and leave the topics there for next time")
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--sweep", action="store_true", help="find the peers' best settings again, and store them in tuning.json")
    instead("--serve", action="store_true", help="start the servers and keep them until Ctrl-C")
    instead("--prepare", action="store_true", help="with --attach: set up topics, tables and pipeline files to profile")
    if parser.parse_args().quick:
        parser.set_defaults(**QUICK)
    options = parser.parse_args()
    if options.prepare and not options.attach:
        parser.error("--prepare needs --attach: servers of its own would be gone when it ends")
    if options.runs < 1 or options.scale < 0.001:
        parser.error("--runs must be at least 1, and --scale at least 0.001")
    return options
