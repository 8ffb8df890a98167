"""The scopes of ids that the target holds for a pipeline's routes."""

from lastword.config import Pipeline, Router
from lastword.events.ledger import Ledger
from lastword.events.rules import Rules, rules_of
from lastword.target.session import Session


def stored_scopes(pipeline: Pipeline, session: Session) -> list[tuple[Ledger, Rules]]:
    if not session.query(r"SHOW TABLES LIKE '\_lastword\_event\_scopes'"):
        return []
    router, found = Router(pipeline), []
    for scope, topic in session.query("SELECT id, topic FROM _lastword_event_scopes ORDER BY name"):
        destination = router.destination(topic) if pipeline.source.subscribes_to(topic) else None
        if (
            destination
            and destination.route.mode == "events"
            and (ledger := Ledger(session, destination)).scope == scope
        ):
            found.append((ledger, rules_of(destination.route)))
    return found
