"""Reading changes, their discussion, drafts, and the library of skills."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from uuid import UUID

from django.db.models import Count, Exists, OuterRef, Prefetch, Q, QuerySet, Subquery, TextField
from django.db.models.functions import Coalesce

from apps.access.models import Collection, Role
from apps.access.policy import strictest_policy
from apps.access.selectors import collections_for, role_on
from apps.accounts.selectors import site_has_one_person
from apps.authoring.edits import FileEdit
from apps.authoring.events import CHANGE_EDITED, CHANGE_PROPOSED
from apps.authoring.gate import Gate, ReviewRecords
from apps.authoring.models import MODEL_ORIGIN, Approval, BulkApprovalItem, Change, Draft, Participant, ReviewComment
from apps.authoring.skill_rights import SkillRight, new_rights_in_folder
from apps.core.actor import Actor, Scope
from apps.core.errors import Forbidden, Invalid, NotFound
from apps.core.models import Event
from apps.core.prepared import prepared
from apps.core.queries import filter_words, first_or_404
from apps.publishing.models import Link, Release
from apps.publishing.selectors import deliverable, require_home_role
from apps.publishing.status import STATUS_RELATIONS, SkillStatus, is_withdrawn, served_filter
from apps.versioning.diff import FileDiff, by_path, compare, split_lines
from apps.versioning.merge import FileConflict, merge_trees
from apps.versioning.models import Revision, Skill, SkillName
from apps.versioning.storage import get_revision_file, read_small_blobs, revision_files, stored_files
from skillnote.format.tree import File

_RELATED: tuple[str, ...] = ("author", "entering", "revision__withdrawal", "base_revision__withdrawal")
_RELATED += tuple(f"skill__{path}" for path in STATUS_RELATIONS)
_CONTENT_EVENTS = (CHANGE_PROPOSED.kind, CHANGE_EDITED.kind)
_MAX_QUOTED_CHARS = 300
_NOT_ARCHIVED = Q(publication__archived_at=None)
_SERVED = served_filter("publication", "publication__version__revision")
_LIBRARY_STATES = {
    "": _NOT_ARCHIVED,
    "live": Q(publication__isnull=False) & _SERVED,
    "waiting": Q(is_waiting=True),
    "unpublished": Q(publication=None),
    "withdrawn": _NOT_ARCHIVED & ~_SERVED,
    "archived": ~_NOT_ARCHIVED,
    "any": Q(),
}
_LIBRARY_ORDERS = {
    "name": ("name",),
    "updated": (Coalesce("publication__version__created_at", "created_at").desc(), "name"),
    "created": ("-created_at", "name"),
    "size": (Coalesce("publication__version__revision__size", 0).desc(), "name"),
}


def changes_within_roles(actor: Actor) -> QuerySet[Change]:
    editing, reviewing = collections_for(actor, Role.EDITOR), collections_for(actor, Role.REVIEWER)
    return Change.objects.filter(Q(skill__home__in=editing) | Q(entering__in=reviewing))


def with_related_rows(queryset: QuerySet[Change]) -> QuerySet[Change]:
    """Load with each change the related rows that its gate reads."""
    releases = Prefetch("skill__releases", Release.objects.select_related("revision__withdrawal"), "listed_releases")
    return queryset.select_related(*_RELATED).prefetch_related(releases)


def changes(
    actor: Actor, states: Sequence[str] = (), collection: str = "", skill: str = "", admit_checkers: bool = False
) -> QuerySet[Change]:
    """Return the changes that `actor` may see, oldest first. Without the review scope, these are only their own.

    The few routes that an outside checker needs pass `admit_checkers`, which lets the checks scope see them all too.
    """
    seeing_all = (Scope.REVIEW, Scope.CHECKS) if admit_checkers else (Scope.REVIEW,)
    actor.require(Scope.READ, Scope.WRITE, *seeing_all)
    queryset = with_related_rows(changes_within_roles(actor)).order_by("created_at", "pk")
    if not actor.has(*seeing_all):
        queryset = queryset.filter(pk__in=Participant.objects.filter(user_id=actor.require_user()).values("change_id"))
        queryset = queryset.exclude(origin=MODEL_ORIGIN)  # A model drafts from other people's feedback.
    if unknown := set(states) - set(Change.State.values):
        raise Invalid(f"{min(unknown)} is not a state. The states are {', '.join(Change.State.values)}.")
    if states:
        queryset = queryset.filter(state__in=states)
    if collection:
        named = collections_for(actor).filter(names__name=collection.lower())
        queryset = queryset.filter(Q(skill__home__in=named) | Q(entering__in=named))
    return queryset.filter(skill__name=skill.lower()) if skill else queryset


def changes_to_review(actor: Actor) -> QuerySet[Change]:
    """Return the waiting changes that need something from `actor` as a reviewer.

    These are the changes that they may approve and have not yet judged, and those that they can make take effect.
    """
    actor.require(Scope.REVIEW)
    user_id = actor.require_user()
    may_approve_own = Q(skill__home__allow_self_approval=True) | Q(skill__home__required_approvals=0)
    if site_has_one_person():
        may_approve_own |= Q(skill__home__allow_self_approval=None)
    requests = ReviewComment.objects.filter(change=OuterRef("pk"), requests_changes=True, answered_at=None)
    has_asked = Exists(requests.filter(author_id=user_id))
    is_wanted = (~Q(_is_own(user_id)) | may_approve_own) & ~Q(_has_approved(user_id))
    if unclear := [pk for (pk,) in _changes_needing_gate(actor)]:
        gates = build_gates(list(changes(actor).filter(pk__in=unclear)))
        wanted = [
            gate.change.pk
            for gate in gates
            if not gate.is_own(actor) and (gate.is_ready or actor.name not in gate.approvers())
        ]
        is_wanted = (is_wanted & ~Q(pk__in=unclear)) | Q(pk__in=wanted)
    return changes(actor, Change.WAITING).filter(_is_decided_by(actor), is_wanted, ~has_asked)


def changes_to_revise(actor: Actor) -> QuerySet[Change]:
    """Return the waiting changes that `actor` has a part in, and that have an unanswered request for changes."""
    own = Participant.objects.filter(change=OuterRef("pk"), user_id=actor.require_user())
    requests = ReviewComment.objects.filter(change=OuterRef("pk"), requests_changes=True, answered_at=None)
    return changes(actor, Change.WAITING).filter(Exists(own), Exists(requests))


def _is_decided_by(actor: Actor) -> Q:
    reviewing = collections_for(actor, Role.REVIEWER)
    moves = Q(placement__has_key="move_to") & ~Q(placement__move_to=None)
    return Q(entering__in=reviewing) | (Q(skill__home__in=reviewing) & ~moves)


def _is_own(user_id: int) -> Exists:
    return Exists(Participant.objects.filter(change=OuterRef("pk"), user_id=user_id, contributed=True))


def _has_approved(user_id: int) -> Exists:
    return Exists(Approval.objects.filter(change=OuterRef("pk"), user_id=user_id, voided_at=None))


def _changes_needing_gate(actor: Actor) -> QuerySet[Change, tuple[UUID]]:
    """Return the few changes where the home's settings cannot tell whether they wait for `actor`, so the gate must.

    A change that they approved may have all its approvals. On their own change, another collection's policy may decide
    whether they can approve it.
    """
    user_id = actor.require_user()
    given = Approval.objects.filter(change=OuterRef("pk"), voided_at=None).values("change").annotate(count=Count("pk"))
    may_have_enough = Q(skill__home__required_approvals__lte=Subquery(given.values("count")))
    is_in_several = Exists(Link.objects.filter(skill=OuterRef("skill"))) | Q(placement__has_key="move_to")
    is_unclear = (_has_approved(user_id) & may_have_enough) | (_is_own(user_id) & is_in_several)
    return Change.objects.filter(_is_decided_by(actor), is_unclear, state__in=Change.WAITING).values_list("pk")


def bulk_approval_items(actor: Actor, batch: UUID) -> QuerySet[BulkApprovalItem]:
    """Return the items of the actor's own bulk approval, in the order in which they were sent."""
    actor.require(Scope.REVIEW)
    items = BulkApprovalItem.objects.filter(batch=batch, user_id=actor.require_user()).order_by("pk")
    if not items.exists():
        raise NotFound("You have no such bulk approval. Older ones are forgotten after a day.")
    return items


def get_change(actor: Actor, change_id: UUID, admit_checkers: bool = False) -> Gate:
    change = get_change_or_404(changes(actor, admit_checkers=admit_checkers), change_id)
    return Gate(change, SkillStatus(change.skill, role_on(actor, change.skill.home)))


def build_gate(change: Change) -> Gate:
    """Return the gate for a row of `changes`, where the reader's role is not needed."""
    return Gate(change, SkillStatus(change.skill))


def build_gates(rows: Sequence[Change]) -> list[Gate]:
    """Return the gates for rows of `changes`. They share their records, so none needs a query of its own."""
    records = ReviewRecords(rows)
    return [Gate(change, SkillStatus(change.skill), records) for change in rows]


@prepared
def _skill_of_change(actor: Actor, change_id: UUID) -> QuerySet[Change, tuple[UUID]]:
    return changes_within_roles(actor).filter(pk=change_id).values_list("skill_id")


def require_change_access(actor: Actor, change_id: UUID, *any_of: Scope) -> UUID:
    """Return the id of the change's skill. A change outside the actor's roles is 404 before a missing scope is 403."""
    found = _skill_of_change(actor, change_id)
    if not found:
        raise _no_such_change()
    actor.require(*any_of)
    return found[0][0]


def get_change_or_404(queryset: QuerySet[Change], change_id: UUID) -> Change:
    change = queryset.filter(pk=change_id).first()
    if change is None:
        raise _no_such_change()
    return change


def _no_such_change() -> NotFound:
    return NotFound("There is no such change that you can see.", "CHANGE_NOT_FOUND")


def shows_change_text(actor: Actor, gate: Gate) -> bool:
    """Return whether `actor` may read the change's text. An edit holds its base's text, so both must be readable."""
    return gate.skill_status.shows_text(actor, gate.change.revision, gate.change.base_revision)


def _require_text(actor: Actor, gate: Gate) -> None:
    if not shows_change_text(actor, gate):
        raise Forbidden("This change holds withdrawn text; only the review scope can read it.", "SCOPE_REQUIRED")


def diff_base(gate: Gate) -> Revision | None:
    """Return what the change is compared with. A collection that the skill enters sees it all as new."""
    change = gate.change
    is_all_new = change.entering and (change.kind == Change.Kind.PLACEMENT or not gate.skill_status.holds(Role.EDITOR))
    return None if is_all_new else change.base_revision


def _diff_sides(actor: Actor, gate: Gate) -> tuple[list[File], list[File]]:
    _require_text(actor, gate)
    return revision_files(diff_base(gate)), revision_files(gate.change.revision)


def change_diff(actor: Actor, gate: Gate) -> list[FileDiff]:
    return compare(*_diff_sides(actor, gate))


def change_rights(actor: Actor, gate: Gate) -> list[SkillRight]:
    return new_rights_in_folder(*_diff_sides(actor, gate))


def comments(actor: Actor, gate: Gate) -> QuerySet[ReviewComment]:
    """Return the change's comments, oldest first. They may quote the change, so they are hidden when its text is."""
    _require_text(actor, gate)
    return gate.change.comments.select_related("author").order_by("created_at", "pk")


def may_delete_comment(actor: Actor, comment: ReviewComment) -> bool:
    return comment.author_id == actor.user_id or actor.administers_site


def _require_files(actor: Actor, gate: Gate) -> None:
    """A checker may also fetch the repair of a withdrawn or archived skill, which could otherwise never pass."""
    if not (actor.has(Scope.CHECKS) and gate.change.is_waiting and not is_withdrawn(gate.change.revision)):
        _require_text(actor, gate)


def change_file(actor: Actor, gate: Gate, path: str) -> File:
    _require_files(actor, gate)
    return get_revision_file(gate.change.revision, path)


def change_files(actor: Actor, gate: Gate) -> list[File]:
    _require_files(actor, gate)
    return revision_files(gate.change.revision)


def publishes_at_once(actor: Actor, status: SkillStatus) -> bool:
    """Return whether a clean edit by `actor` would go live without waiting."""
    return status.holds(Role.EDITOR) and strictest_policy(status.collections()).needs_no_review


def drafts(actor: Actor) -> QuerySet[Draft]:
    """Return the actor's drafts, even those that they may no longer edit. `read_draft` says what may be shown."""
    actor.require(Scope.WRITE)
    own = Draft.objects.filter(owner_id=actor.require_user())
    if (collection_ids := actor.collection_ids) is not None:
        own = own.filter(Q(skill=None, collection__in=collection_ids) | Q(skill__home__in=collection_ids))
    return own.select_related("skill__home", "collection", "change", "base_revision").order_by("-updated_at")


def get_draft(actor: Actor, draft_id: UUID) -> Draft:
    return first_or_404(drafts(actor).filter(pk=draft_id), "You have no such draft.", "DRAFT_NOT_FOUND")


def draft_files(actor: Actor, draft: Draft) -> dict[str, FileEdit | None]:
    """Return the draft's overlay. It includes text of the base, so show it only to those who may edit the draft."""
    rows = list(draft.files.order_by("path").values_list("path", "executable", "blob_id", "blob__size"))
    contents = by_path(stored_files([(path, False, sha256, size) for path, _, sha256, size in rows if sha256]))
    return {
        path: FileEdit(contents.get(path), executable) if sha256 or executable is not None else None
        for path, executable, sha256, _ in rows
    }


def change_events(actor: Actor, gate: Gate) -> list[Event]:
    """Return the change's events, oldest first."""
    actor.require(Scope.REVIEW)
    return list(gate.change.events().order_by("number"))


def diff_since(actor: Actor, gate: Gate, digest: str) -> list[FileDiff]:
    """Return what has been edited since the change held `digest`."""
    digests = {event.data.get("digest") for event in change_events(actor, gate) if event.kind in _CONTENT_EVENTS}
    if digest not in digests:
        raise NotFound("The change never held that digest.", "REVISION_NOT_FOUND")
    revisions = Revision.objects.filter(pk=digest)
    earlier = first_or_404(revisions, "Its author has deleted those files.", "REVISION_NOT_FOUND")
    return compare(revision_files(earlier), revision_files(gate.change.revision))


def quoted_lines(actor: Actor, gate: Gate, line_comments: Sequence[ReviewComment]) -> dict[UUID, str]:
    """Return the line that each comment was made on, as it was then. Only the skill's editors see its earlier text."""
    actor.require(Scope.REVIEW)
    on_lines = [comment for comment in line_comments if comment.line] if gate.skill_status.holds(Role.EDITOR) else []
    contents = read_small_blobs(comment.file_sha256 for comment in on_lines)
    lines = {sha256: split_lines(content.decode(errors="replace")) for sha256, content in contents.items()}
    return {
        comment.pk: line.rstrip("\r\n")[:_MAX_QUOTED_CHARS]
        for comment in on_lines
        for line in lines[comment.file_sha256][(comment.line or 1) - 1 : comment.line]
    }


def rebase_conflicts(actor: Actor, gate: Gate) -> list[FileConflict]:
    """Return the conflicts that a person must resolve before the change can be rebased."""
    require_home_role(actor, gate.skill_status, Role.EDITOR, Scope.REVIEW)
    change = gate.change
    if not gate.needs_rebase or change.release:
        return []
    sides = (change.base_revision, change.revision, gate.skill_status.revision)
    return merge_trees(*map(revision_files, sides)).details


def library(actor: Actor, collection: Collection | None = None, state: str = "", sort: str = "name") -> QuerySet[Skill]:
    """Return the skills that `actor` can browse: those delivered to them, and those that they may edit in any state.

    Without `state`, archived skills are left out. Each skill is annotated with `is_waiting` and with `summary`, which
    is its live description or else its proposed one.
    """
    actor.require(Scope.REVIEW)  # It shows text that may be unreviewed or withdrawn.
    _require_choice(state, _LIBRARY_STATES, "state", field="state")
    _require_choice(sort, _LIBRARY_ORDERS, "order", field="sort")
    editing = collections_for(actor, Role.EDITOR)
    waiting = Change.objects.filter(skill=OuterRef("pk"), state__in=Change.WAITING, skill__home__in=editing)
    proposed = Subquery(waiting.order_by("created_at").values("revision__description")[:1])
    skills = _browsable_skills(actor).annotate(
        is_waiting=Exists(waiting),
        summary=Coalesce("publication__version__revision__description", proposed, output_field=TextField()),
    )
    if collection:
        skills = skills.filter(Q(home=collection) | Q(pk__in=collection.links.values("skill_id")))
    return skills.filter(_LIBRARY_STATES[state]).select_related(*STATUS_RELATIONS).order_by(*_LIBRARY_ORDERS[sort])


def _browsable_skills(actor: Actor) -> QuerySet[Skill]:
    """Each condition is tried on one skill at a time, so that a page in order of name reads only its own rows."""
    return Skill.objects.filter(
        Exists(SkillName.objects.filter(skill=OuterRef("pk"))),
        Q(home__in=collections_for(actor, Role.EDITOR)) | Exists(deliverable(actor).filter(pk=OuterRef("pk"))),
    )


def _require_choice(word: str, choices: Mapping[str, object], what: str, field: str) -> None:
    if word not in choices:
        text = f"{word} is no {what} of the library. Choose among {', '.join(filter(None, choices))}."
        raise Invalid(text, field=field)


def library_search_filter(words: str) -> Q:
    """Return a filter for `library` that needs every word to be in the name or the summary."""
    return Q(*(Q(name__icontains=word) | Q(summary__icontains=word) for word in filter_words(words)))


class LibraryCounts(NamedTuple):
    total: int
    by_collection: Counter[int]


def library_counts(actor: Actor) -> LibraryCounts:
    """Return how many skills the library lists, in all and by each collection's id."""
    actor.require(Scope.REVIEW)
    skills = _browsable_skills(actor).filter(_NOT_ARCHIVED)
    # The two kinds of skill are counted apart, which is twice as quick as asking of each skill whether it is delivered.
    editing = collections_for(actor, Role.EDITOR)
    edited = skills.filter(home__in=editing).values_list("home_id")
    only_read = deliverable(actor).exclude(skill__home__in=editing).order_by().values_list("skill__home_id")
    homes = Counter(dict([*edited.annotate(Count("pk")), *only_read.annotate(Count("pk"))]))
    links = Link.objects.filter(Exists(skills.filter(pk=OuterRef("skill_id"))))
    return LibraryCounts(homes.total(), homes + Counter(dict(links.values_list("collection_id").annotate(Count("pk")))))
