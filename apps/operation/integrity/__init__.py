"""Whether what is stored is what was written: every blob, every digest, and the rules that span tables."""

from collections.abc import Iterator

from django.db import DatabaseError

from apps.core.actor import Actor
from apps.operation.database import snapshot
from apps.operation.integrity import content, history, storage, totals

_CHECKS = (
    storage.structure,
    storage.references,
    storage.sequences,
    content.blobs,
    content.revisions,
    content.descriptions,
    content.archives,
    history.events,
    history.versions,
    history.approvals,
    history.names,
    history.placement,
    history.taking_back,
    totals.uses,
    totals.ratings,
)


def find_faults(actor: Actor) -> Iterator[str]:
    """Safe while the site runs: each check reads one moment, and holds up no writer."""
    actor.require_site_admin()
    for check in _CHECKS:
        try:
            with snapshot():
                yield from check()
        except DatabaseError as error:
            yield f"the check of {check.__name__.replace('_', ' ')} could not finish: {error}"
