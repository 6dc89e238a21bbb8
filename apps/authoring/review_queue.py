"""What the review pages say about waiting changes: the rows of the queue, and each change's next step."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from uuid import UUID

from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet

from apps.access.models import Collection
from apps.access.selectors import collection_names
from apps.authoring.effects.changes import describe_change
from apps.authoring.gate import Gate
from apps.authoring.models import Change, Participant, ReviewComment
from apps.authoring.selectors import build_gates, changes, changes_to_review
from apps.core.actor import Actor
from apps.core.errors import Conflict
from apps.core.queries import filter_words
from apps.publishing.releases import find_same_release
from apps.versioning.models import RevisionFile


@dataclass(frozen=True)
class QueueRow:
    change: Change
    summary: str
    effects: list[str]
    home: str | None
    needs_rebase: bool
    approvals: int
    required_approvals: int
    is_ready: bool
    approve_label: str
    needs_admin: bool
    is_finished_by_reader: bool  # The reader's approval would make it take effect.
    comments: int
    has_change_requests: bool
    findings: int  # Those of high and medium severity.
    new_executables: int
    # Why the reader cannot approve it now. Even if this is empty, `approve_change` may still refuse.
    obstacle: str


def own_changes(actor: Actor) -> QuerySet[Change]:
    own = Participant.objects.filter(user_id=actor.require_user()).values("change_id")
    return changes(actor, Change.WAITING).filter(pk__in=own)


def filter_changes(queryset: QuerySet[Change], words: str, collection: Collection | None) -> QuerySet[Change]:
    """Filter changes by collection, and by words that must each be the author or in the skill's name or the note."""
    if collection:
        queryset = queryset.filter(Q(skill__home=collection) | Q(entering=collection))
    for word in filter_words(words):
        matches = Q(skill__name__icontains=word) | Q(author__username__iexact=word) | Q(note__icontains=word)
        queryset = queryset.filter(matches)
    return queryset


def queue_rows(actor: Actor, shown: Sequence[Change]) -> list[QueueRow]:
    """Return a row for each change, in the same few queries however many there are.

    `shown` must come from `changes` for the same actor, who must have the review scope.
    """
    ids, names, gates = [change.pk for change in shown], collection_names(actor), build_gates(shown)
    comment_counts = dict(ReviewComment.objects.filter(change__in=ids).values_list("change_id").annotate(Count("pk")))
    executables = _new_executables(ids)
    for_me = set(changes_to_review(actor).filter(pk__in=ids).values_list("pk", flat=True))

    def build_row(gate: Gate) -> QueueRow:
        change, needs_rebase = gate.change, gate.needs_rebase
        is_waiting, required = change.is_waiting, gate.collections_policy.required_approvals
        stale = "Another version went live first, so it needs a rebase." if needs_rebase else ""
        not_mine = "" if change.pk in for_me else _personal_obstacle(actor, gate)
        blocked = f"Blocked: {gate.verdict.queue_message}" if change.state == Change.State.BLOCKED else ""
        holdup = blocked or stale or (gate.verdict.queue_message if is_waiting and gate.verdict.unpassed else "")
        return QueueRow(
            change=change,
            summary=gate.summary(names),
            effects=describe_change(gate, names) if is_waiting else [],
            home=names.get(change.skill.home_id),
            needs_rebase=needs_rebase,
            approvals=len(gate.approvers()),
            required_approvals=max(required, 1),
            is_ready=gate.is_ready and not holdup,
            approve_label=approve_label(actor, gate),
            # With 0 required approvals the gate may read the change's files to answer this, which a list must not do.
            needs_admin=is_waiting and required > 0 and not holdup and gate.needs_admin,
            is_finished_by_reader=gate.is_finished_by(actor),
            comments=comment_counts.get(change.pk, 0),
            has_change_requests=is_waiting and bool(gate.change_requesters()),
            findings=sum(check.finding_count for check in gate.verdict.required.values()),
            new_executables=executables[change.pk],
            obstacle=blocked or stale or not_mine or holdup,
        )

    return [build_row(gate) for gate in gates]


def _new_executables(ids: list[UUID]) -> Counter[UUID]:
    rows = RevisionFile.objects.filter(executable=True, revision__changes__in=ids).annotate(
        change=F("revision__changes"), base=F("revision__changes__base_revision")
    )
    before = RevisionFile.objects.filter(revision=OuterRef("base"), path=OuterRef("path"), executable=True)
    return Counter(rows.filter(~Exists(before)).values_list("change", flat=True))


def _personal_obstacle(actor: Actor, gate: Gate) -> str:
    """Return why `changes_to_review` leaves the change out for `actor`."""
    if actor.name in gate.approvers():
        return "You have approved it."
    if actor.name in gate.change_requesters():
        return "You asked for changes."
    if actor.user_id in gate.contributors:
        return "You contributed to it, so someone else must approve it."
    return "You are not a reviewer where it is decided."


def next_step(gate: Gate, names: Mapping[int, str]) -> str:
    """Return what a waiting change needs next and who can give it, or an empty string if it has ended.

    The sentence names roles and not people, since only owners may list a collection's members. `names` are the
    collections that the reader may know of.
    """
    change = gate.change
    if not change.is_waiting:
        return ""
    home = names.get(change.skill.home_id, "the skill's home collection")
    if reason := _permanent_obstacle(gate):
        return f"It cannot take effect, because {reason}. A contributor can close it, or a reviewer can reject it."
    if gate.needs_rebase:
        return f"It waits for an editor of {home} to rebase it."
    if change.conflicts:
        return f"It waits for an editor of {home} to resolve the conflicts."
    if blocking := gate.verdict.blocking:
        return blocking[0].next_step(home)
    if requesters := " and ".join(gate.change_requesters()):
        return f"It waits for an editor of {home} to revise it, or for {requesters} to approve it after all."
    if unpassed := gate.verdict.unpassed:
        return unpassed[0].next_step(home)
    places = [names.get(collection.pk, "the other collection") for collection in gate.deciding_collections]
    return _describe_missing_approvals(gate, " or ".join(places))


def approve_label(actor: Actor, gate: Gate) -> str:
    """Return the label of the button with which `actor` approves the change."""
    if not gate.is_ready:
        return "Approve"
    return _last_step(gate).capitalize() if actor.name in gate.approvers() else f"Approve and {_last_step(gate)}"


def _last_step(gate: Gate) -> str:
    if gate.goes_to_pilot:
        return "start its pilot"
    return "make it live" if gate.goes_live else "make it take effect"


def _permanent_obstacle(gate: Gate) -> str:
    if any(collection.deleted_at for collection in gate.placement.entering):
        return "the collection that the skill would enter was deleted"
    if not gate.author_may_place:
        return "its author may no longer move or link this skill"
    if label := gate.change.label:
        try:
            find_same_release(gate.skill_status, label, gate.change.revision_id)
        except Conflict:
            return f"the release name {label.name} is taken"
    return ""


def _describe_missing_approvals(gate: Gate, place: str) -> str:
    members, admins = gate.possible_approvers
    missing = gate.missing_approvals
    if gate.is_ready:
        who = f"a reviewer of {place}" if members else "a site admin"
        return f"It has the approvals that it needs, and waits for {who} to {_last_step(gate)}."
    wanted = f"{missing} {'more ' if gate.approvers() else ''}approval{'' if missing == 1 else 's'}"
    if len(members) >= missing:
        others = "" if gate.policy.allow_self_approval else " Its contributors cannot approve it."
        return f"It waits for {wanted} from the reviewers of {place}.{others}"
    remedy = f"an owner of {place} adds a reviewer"
    if len(members) + len(admins) < missing:
        return f"It waits for {wanted}, but too few people can approve it until {remedy} or lowers the policy."
    if members:
        text = f"Too few reviewers can approve it, so it also needs a site admin, unless {remedy}."
        return f"It waits for {wanted}. {text}"
    return f"It waits for {wanted}, which only a site admin can give, unless {remedy}."
