"""The two ways in which work is refused. Anything else that is raised is a fault or an outage."""


class CannotRun(Exception):
    """The job cannot start or go on until a person acts. The message names the place, the cause and the remedy."""


class BadRecord(Exception):
    """One record cannot be decoded or stored. It becomes a dead letter, and the job goes on."""
