"""Reads notices and webhooks. Notices are filtered by their reader's current rights, so a lost grant hides them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.db.models import Case, Count, Exists, F, Max, Min, OuterRef, Q, QuerySet, Value, When, Window
from django.db.models.functions import RowNumber, TruncDate

from apps.access.models import Role
from apps.access.selectors import collections_for, owned_collection
from apps.authoring.selectors import changes
from apps.core.actor import Actor, Scope
from apps.core.queries import first_or_404
from apps.notifications.audience import HIDDEN_ACTOR
from apps.notifications.models import Delivery, Mailbox, Notice, Webhook
from apps.publishing.models import Link

Kind = Notice.Kind

SHOWN_PER_GROUP = 5
_ABOUT_OWN_CHANGES = (Kind.COMMENTED, Kind.CHANGES_REQUESTED, Kind.APPROVED, Kind.REJECTED, Kind.CLOSED)
_ROLE_NEEDED = {
    Role.REVIEWER: (Kind.REVIEW, Kind.BLOCKED, Kind.REGRESSED),
    Role.EDITOR: (*_ABOUT_OWN_CHANGES, Kind.PILOT_STOPPED, Kind.SOURCE_FAILED),
}
# Notices that agree in these are shown as one, so that an import of hundreds is one line.
_GROUP_FIELDS = ("kind", "collection_id", "who", "day", "is_read")


@dataclass(frozen=True)
class NoticeGroup:
    count: int
    newest: list[Notice]

    @property
    def unshown(self) -> int:
        return self.count - len(self.newest)


def notices(actor: Actor) -> QuerySet[Notice]:
    """Return the actor's own notices, newest first."""
    actor.require(Scope.READ)
    allowed = Q(kind=Kind.WITHDRAWN, collection__in=collections_for(actor))
    for role, kinds in _ROLE_NEEDED.items():
        allowed |= Q(kind__in=kinds, collection__in=collections_for(actor, role))
    if actor.collection_ids is None:
        allowed |= Q(collection=None)
    if not actor.is_admin:
        allowed &= ~Q(kind=Kind.HANDOVER)
    sees_change = Exists(changes(actor).filter(pk=OuterRef("change_id")))
    is_linked = Exists(Link.objects.filter(skill=OuterRef("skill"), collection=OuterRef("collection")))
    sees_skill = Q(skill=None) | Q(skill__home__in=collections_for(actor)) | Q(is_linked, kind=Kind.WITHDRAWN)
    own = Notice.objects.filter(allowed, sees_change | (Q(change=None) & sees_skill), user_id=actor.require_user())
    through_link = Q(kind=Kind.WITHDRAWN) & ~Q(collection=F("event__collection_id"))
    who = Case(When(through_link, then=Value(HIDDEN_ACTOR)), default=F("event__actor_name"))
    edits_skill = Q(skill__home__in=collections_for(actor, Role.EDITOR))
    named = own.annotate(who=who, edits_skill=edits_skill, day=TruncDate("event__created_at"))  # type: ignore[no-redef]
    return named.select_related("event", "collection", "skill").order_by("-pk")


def get_notice(actor: Actor, number: int) -> Notice:
    return first_or_404(notices(actor).filter(pk=number), "You have no such notification.", "NOTIFICATION_NOT_FOUND")


def notices_in_group(actor: Actor, number: int) -> QuerySet[Notice]:
    """Return the notices that are grouped with the notice `number`."""
    notice = get_notice(actor, number)
    return notices(actor).filter(**{field: getattr(notice, field) for field in _GROUP_FIELDS})


def group_summaries(among: QuerySet[Notice]) -> QuerySet[Any]:
    """Return one row for each group, unread ones first. `load_groups` loads the notices for a page of these rows."""
    totals: QuerySet[Any] = among.values(*_GROUP_FIELDS).annotate(count=Count("pk"), first=Min("pk"), last=Max("pk"))
    return totals.order_by("is_read", "-last")


def load_groups(among: QuerySet[Notice], summaries: Sequence[Any]) -> list[NoticeGroup]:
    if not summaries:
        return []
    groups = {tuple(row[field] for field in _GROUP_FIELDS): NoticeGroup(row["count"], []) for row in summaries}
    span = (min(row["first"] for row in summaries), max(row["last"] for row in summaries))
    newest_first = Window(RowNumber(), partition_by=_GROUP_FIELDS, order_by="-pk")
    ranked = among.filter(pk__range=span).annotate(place=newest_first)
    for notice in ranked.filter(place__lte=SHOWN_PER_GROUP):
        if group := groups.get(tuple(getattr(notice, field) for field in _GROUP_FIELDS)):
            group.newest.append(notice)
    return [group for group in groups.values() if group.newest]


def unread_count(actor: Actor) -> int:
    """Return the number of unread groups. Every page asks, so the usual answer of 0 takes one short query."""
    if not Notice.objects.filter(user_id=actor.require_user(), is_read=False).exists():
        return 0
    return group_summaries(notices(actor).filter(is_read=False)).count()


def mailed_kinds(actor: Actor) -> list[str]:
    mailbox = Mailbox.objects.filter(user_id=actor.require_user()).first()
    return [kind for kind in Kind.values if not mailbox or kind not in mailbox.muted_kinds]


def webhooks(actor: Actor, collection_name: str) -> QuerySet[Webhook]:
    """Return a collection's webhooks. Each has `last_state`, the state of its newest delivery that was tried."""
    tried = Delivery.objects.filter(webhook=OuterRef("pk")).exclude(log=[]).order_by("-created_at")
    owned = Webhook.objects.filter(collection=owned_collection(actor, collection_name))
    with_state = owned.annotate(last_state=tried.values("state")[:1])
    return with_state.select_related("collection", "owner").order_by("created_at")


def get_webhook(actor: Actor, collection_name: str, webhook_id: UUID) -> Webhook:
    matching = webhooks(actor, collection_name).filter(pk=webhook_id)
    return first_or_404(matching, "The collection has no such webhook.", "WEBHOOK_NOT_FOUND")


def deliveries(actor: Actor, collection_name: str, webhook_id: UUID) -> QuerySet[Delivery]:
    return get_webhook(actor, collection_name, webhook_id).deliveries.order_by("-created_at", "pk")
