"""Replay, and the other tools that write beside the live job: redrive and prune."""
