"""Tells a few bad records from a topic that is failing as a whole."""

from collections import defaultdict

from lastword.errors import CannotRun

#: Fewer failures than this never stop a job.
MIN_FAILURES = 100
#: Counts are halved past this many records, so that they describe the recent ones.
WINDOW = 10_000


class FailureRate:
    def __init__(self, max_percent: int) -> None:
        self._max_percent = max_percent
        self._counts: defaultdict[str, tuple[int, int]] = defaultdict(lambda: (0, 0))

    def note(self, topic: str, seen: int, failed: int, cause: str = "") -> None:
        """`failed` of `seen` records failed, the last for `cause`."""
        all_seen, all_failed = self._counts[topic]
        all_seen, all_failed = all_seen + seen, all_failed + failed
        if failed and all_failed >= MIN_FAILURES and all_failed * 100 > all_seen * self._max_percent:
            raise CannotRun(
                f"{all_failed} of the last {all_seen} records of topic {topic} failed, so the job has stopped and "
                f"nothing is lost. The latest cause: {cause}. Mend that and start again, or set "
                "`max-failure-percent: 100` under `pipeline:` to keep them all as dead letters."
            )
        while all_seen > WINDOW:
            all_seen, all_failed = all_seen // 2, all_failed // 2
        self._counts[topic] = all_seen, all_failed
