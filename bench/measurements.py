"""Every trial's latest runs, kept on disk so that workloads and contenders can be measured one at a time."""

import json
import platform
from datetime import date
from pathlib import Path
from typing import Any

import psutil

from bench.measure.figures import Figures, medians, rounded
from bench.trials import Trial


class NotMeasured(Exception):
    """A comparison needs a trial that has not been run."""


class Measurements:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._trials: dict[str, Any] = json.loads(path.read_text()) if path.exists() else {}

    def replace(self, trial: Trial, runs: list[Figures]) -> None:
        self._trials[trial.name] = {"date": str(date.today()), "machine": _machine(), "runs": list(map(rounded, runs))}
        self._path.write_text(json.dumps(self._trials, indent=1, sort_keys=True) + "\n")

    def __contains__(self, trial: object) -> bool:
        return isinstance(trial, Trial) and trial.name in self._trials

    def median(self, trial: Trial) -> Figures:
        if trial not in self:
            raise NotMeasured(trial.name)
        runs = self._trials[trial.name]["runs"]
        return {**medians(runs), "runs": len(runs)}


def _machine() -> str:
    return f"{psutil.cpu_count()} cores ({platform.machine()}), {psutil.virtual_memory().total / 2**30:.0f} GiB"
