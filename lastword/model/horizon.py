"""What stands in for pruned tombstones: a key that has no row takes no change from before it."""

from typing import NamedTuple, Self

from lastword.model.merge import State, winner
from lastword.model.ordering import log_beats_snapshot, moment_text
from lastword.model.version import NO_VERSION, TIME, is_snapshot


class Horizon(NamedTuple):
    #: A source time in microseconds; 0 for a table that was never pruned.
    time: int = 0
    #: The pruned delete that is furthest in the log. What it deleted may bear a later time, as after a lock wait.
    furthest: bytes = NO_VERSION

    @classmethod
    def decode(cls, stored: bytes) -> Self:
        return cls(int.from_bytes(stored[:8]), stored[8:])

    def encode(self) -> bytes:
        return self.time.to_bytes(8) + self.furthest

    def hides(self, state: State) -> bool:
        """Whether a pruned tombstone may have been newer than `state`."""
        if not (self.time and (version := winner(state))):
            return False
        if 0 < int.from_bytes(version[TIME]) < self.time:
            return True
        if not self.furthest:
            return False
        return log_beats_snapshot(self.furthest, version) if is_snapshot(version) else version <= self.furthest

    @property
    def refusal(self) -> str:
        return (
            f"the change is from before {moment_text(self.time)}, up to which tombstones were pruned, so its row may "
            "have been deleted since. If the source still has the row, snapshot it again"
        )
