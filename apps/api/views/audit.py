from typing import Any, TypedDict

from rest_framework.request import Request
from rest_framework.response import Response

from apps.access.selectors import audit_log, collection_names, get_collection
from apps.api.endpoint import PAGING, Endpoint, documented
from apps.api.shapes.times import iso
from apps.core.models import Event


class EventItem(TypedDict):
    kind: str
    subject: str
    actor: str
    via: str
    collection: str | None
    data: dict[str, Any]
    created_at: str


class Audit(Endpoint):
    @documented({200: list[EventItem]}, query={"collection": "A name.", "kind": "A comma list of kinds.", **PAGING})
    def get(self, request: Request) -> Response:
        """List who did what, newest first: everything for a site admin, and their collections for an owner."""
        events = audit_log(self.actor)
        if name := request.query_params.get("collection"):
            events = events.filter(collection_id=get_collection(self.actor, name).pk)
        if kinds := self.listed("kind"):
            events = events.filter(kind__in=kinds)
        return self.page(events, self._items)

    def _items(self, events: list[Event]) -> list[EventItem]:
        names = collection_names(self.actor)
        return [
            EventItem(
                kind=event.kind,
                subject=event.subject,
                actor=event.actor_name,
                via=event.via,
                collection=names.get(event.collection_id or 0),
                data=event.data,
                created_at=iso(event.created_at),
            )
            for event in events
        ]
