"""The effects of an action on a skill, as sentences: what changes for its readers and for its waiting changes.

The effects are the difference between two snapshots. For a confirmation dialog, `previews` computes the second one. For
a result, it is read after the action. The sentences are in the present tense, so that they suit both.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from django.utils.text import Truncator, capfirst

from apps.access.models import Collection, Role, Visibility
from apps.access.policy import Policy, strictest_policy
from apps.access.selectors import collection_names
from apps.authoring.models import Change
from apps.authoring.selectors import build_gate, changes
from apps.core.actor import Actor, Scope
from apps.publishing.dependencies.selectors import Dependent, dependents
from apps.publishing.models import Pilot, Release
from apps.publishing.pilots.rules import describe_promotion
from apps.publishing.pins import BY_DIGEST
from apps.publishing.releases import PinChange, changed_pins, choose_release, release_order
from apps.publishing.status import SkillStatus, is_served, is_withdrawn
from skillnote.format.errors import reveal_hidden

_MAX_LISTED = 20
_MAX_NOTE_CHARS = 60


@dataclass(frozen=True)
class ReleaseSnapshot:
    pk: int
    name: str
    channel: str
    digest: str
    admitted_to: tuple[int, ...]
    is_yanked: bool = False
    is_withdrawn: bool = False

    @property
    def status(self) -> Release.Status:
        if self.is_withdrawn:
            return Release.Status.WITHDRAWN
        return Release.Status.YANKED if self.is_yanked else Release.Status.ACTIVE


@dataclass(frozen=True)
class SkillSnapshot:
    """A skill at one moment, as far as the actor may know it. Only editors get its history and its changes."""

    skill_status: SkillStatus = field(compare=False)  # As it was read. A preview does not update it.
    name: str
    number: int  # That of the published version.
    pilot: int  # The number of the version that a running pilot holds, or 0.
    stopped: frozenset[int]  # The numbers of the versions whose pilot was stopped.
    is_withdrawn: bool  # The whole skill, and not just one version.
    is_archived: bool
    collections: tuple[Collection, ...]  # The home comes first. The actor may not be able to see them all.
    known: frozenset[int]  # The ids of the collections that may be named to the actor.
    policy: Policy | None
    versions: Mapping[int, str]  # Digests by number.
    releases: tuple[ReleaseSnapshot, ...]  # The lowest comes first.
    withdrawn: frozenset[str]  # Digests.
    waiting: Mapping[Change, str]  # The waiting changes, each with its title.
    dependents: Sequence[Dependent] = field(default=(), compare=False)

    @property
    def is_taken_back(self) -> bool:
        return bool(self.number) and (self.is_withdrawn or self.is_archived)

    @property
    def latest(self) -> int:
        """The number of the version that changes build on."""
        return self.pilot or self.number

    @property
    def live(self) -> int:
        """The number of the version that agents receive without a pin, or 0."""
        return self.number if self._serves(self.versions.get(self.number)) else 0

    @property
    def served(self) -> set[str]:
        """The digests that an agent could ask for."""
        of_versions = (digest for number, digest in self.versions.items() if number not in self.stopped)
        approved = {*of_versions, *(release.digest for release in self.releases)}
        return set(filter(self._serves, approved))

    def _serves(self, digest: str | None) -> bool:
        return is_served(is_taken_back=self.is_taken_back, is_revision_withdrawn=digest in self.withdrawn)

    @property
    def shown_collections(self) -> list[Collection]:
        return [collection for collection in self.collections if collection.pk in self.known]

    def releases_in(self, collection: Collection) -> list[ReleaseSnapshot]:
        return [] if self.is_taken_back else [item for item in self.releases if collection.pk in item.admitted_to]

    def meets(self, pin: str) -> bool:
        """Return whether another skill's requirement of this one gets anything."""
        if not pin or pin.startswith(BY_DIGEST):
            return pin.removeprefix(BY_DIGEST) in self.served if pin else bool(self.live)
        return not self.is_taken_back and choose_release(pin, self.releases) is not None

    def cannot_approve(self, change: Change) -> bool:
        """Return whether the change's content is withdrawn, or its release's name is taken by other content."""
        if change.kind in Change.WITH_CONTENT and change.revision_id in self.withdrawn:
            return True
        name = change.label.name if change.label else None
        return any(release.name == name and release.digest != change.revision_id for release in self.releases)


def take_snapshot(actor: Actor, status: SkillStatus) -> SkillSnapshot:
    skill, publication, is_editor = status.skill, status.publication, status.holds(Role.EDITOR)
    collections, names = status.collections(), collection_names(actor)
    versions = skill.versions.all() if is_editor else skill.versions.filter(number=status.published_number)
    rows = list(versions.values_list("number", "revision_id", "revision__withdrawal", "pilot__state"))
    stored = skill.releases.select_related("revision__withdrawal") if is_editor else []
    releases = [_snapshot_release(release) for release in sorted(stored, key=release_order)]
    sees_changes = is_editor and actor.has(Scope.READ, Scope.WRITE, Scope.REVIEW)
    waiting = changes(actor, Change.WAITING).filter(skill=skill) if sees_changes else []
    withdrawn = {digest for _, digest, withdrawal, _ in rows if withdrawal}
    withdrawn |= {release.digest for release in releases if release.is_withdrawn}
    return SkillSnapshot(
        skill_status=status,
        name=skill.name,
        number=status.published_number,
        pilot=status.number if status.pilot and is_editor else 0,
        stopped=frozenset(number for number, *_, state in rows if state == Pilot.State.STOPPED),
        is_withdrawn=bool(publication.withdrawn_at if publication else status.withdrawal_of_releases()),
        is_archived=bool(publication and publication.archived_at),
        collections=tuple(collections),
        known=frozenset(names),
        policy=strictest_policy(collections) if is_editor else None,
        versions={number: digest for number, digest, *_ in rows},
        releases=tuple(releases),
        withdrawn=frozenset(withdrawn),
        waiting={change: _change_title(actor, change, names) for change in waiting},
        dependents=dependents(actor, skill.pk),
    )


def _snapshot_release(release: Release) -> ReleaseSnapshot:
    return ReleaseSnapshot(
        release.pk,
        release.name,
        release.channel,
        release.revision_id,
        tuple(release.admitted_to),
        is_yanked=release.yanked_at is not None,
        is_withdrawn=is_withdrawn(release.revision),
    )


def _change_title(actor: Actor, change: Change, names: Mapping[int, str]) -> str:
    # Only reviewers see the note, since it may quote text that has just been withdrawn.
    note = Truncator(" ".join(change.note.split())).chars(_MAX_NOTE_CHARS) if actor.has(Scope.REVIEW) else ""
    return f"“{reveal_hidden(note) or build_gate(change).summary(names)}” by {change.author}"


@dataclass(frozen=True)
class SkillEffects:
    before: SkillSnapshot
    after: SkillSnapshot
    # In a preview: the action only opens a change, and `after` is the state once that is approved.
    needs_review: bool = False
    remarks: Sequence[str] = ()  # Sentences from a preview that cannot be derived from the snapshots.

    @cached_property
    def sentences(self) -> list[str]:
        """The effects, or an empty list if nothing changes."""
        served = (self._live(), self._pilot(), self._content(), self._releases())
        parts = (*served, self._places(), self._pins(), self._dependents(), self._changes())
        return [*self.remarks, *(sentence for part in parts for sentence in part)]

    @property
    def no_longer_served(self) -> set[str]:
        return self.before.served - self.after.served

    @property
    def fingerprint(self) -> str:
        """A hash of everything that the effects depend on, except a name that is typed into the dialog."""
        before = self.before
        state = (before.name, before.number, before.is_withdrawn, before.is_archived, before.policy, before.releases)
        readers = [(item.pk, item.visibility) for item in (*before.shown_collections, *self.after.shown_collections)]
        touched = [(what, [change.pk for change in group]) for what, group in self._changes_by_outcome.items()]
        pilots = (before.pilot, self.after.pilot)
        facts = (state, pilots, sorted(before.withdrawn), readers, touched, self.needs_review)
        return hashlib.sha256(repr(facts).encode()).hexdigest()

    def _live(self) -> Iterator[str]:
        before, after = self.before, self.after
        readers = _describe_readers(after.shown_collections)
        if after.live and after.live != before.live:
            yield f"Version {after.live} is live."
            yield f"It reaches {readers} on their next sync."
        elif after.is_taken_back and not before.is_taken_back:
            yield f"No agent receives the skill, even with a pin: {readers} lose it on their next sync."
        elif before.live and not after.live:
            yield f"Nothing is live until a rollback or a new approval: {readers} lose it on their next sync."
        elif after.number != before.number:
            yield f"Version {after.number} is the latest."
        if after.name != before.name:
            yield (
                f"The skill is renamed from {before.name} to {after.name}, and so is its folder on each machine. "
                "The old name still leads to it."
            )
        if after.is_archived != before.is_archived:
            yield (
                "Its history, name and links are kept, and a reviewer can unarchive it."
                if after.is_archived
                else "It is no longer archived. The changes that the archive closed stay closed."
            )
        if after.is_withdrawn and not before.is_withdrawn:
            yield "It stays withdrawn, whatever is approved later, until it is reinstated."
        elif before.is_withdrawn and not after.is_withdrawn:
            yield "The skill as a whole is no longer withdrawn."
        if after.number and not after.live and not before.live and after != before:
            if after.is_taken_back and before.is_taken_back:
                yield f"No agent receives the skill, since it is {'archived' if after.is_archived else 'withdrawn'}."
            elif not after.is_taken_back:
                yield f"Nothing is live, since version {after.number} is withdrawn."

    def _pilot(self) -> Iterator[str]:
        before, after = self.before, self.after
        if after.pilot == before.pilot:
            return
        if after.pilot:
            yield f"Version {after.pilot} reaches the pilot group on their next sync."
            yield f"Everyone else keeps version {after.number} until {describe_promotion(after.collections[0])}."
        if before.pilot in after.stopped:
            yield (
                f"The pilot of version {before.pilot} is stopped: the pilot group loses it on their next sync, "
                "and it can come back only through review."
            )
        elif before.pilot == after.number:
            yield "Its pilot ends."
        elif before.pilot:
            yield f"It replaces the pilot of version {before.pilot}."

    def _content(self) -> Iterator[str]:
        before, after = self.before, self.after
        if taken := self._names_of(after.withdrawn - before.withdrawn):
            yield (
                f"{_subject(taken)} withdrawn. That content reaches no agent, even with an exact pin, "
                "and cannot be proposed again until it is reinstated."
            )
        if back := self._names_of(before.withdrawn - after.withdrawn):
            yield f"{_subject(back)} no longer withdrawn."
        if before.is_withdrawn and not after.is_withdrawn and (kept := self._names_of(after.withdrawn)):
            yield f"{_subject(kept)} still withdrawn."

    def _names_of(self, digests: frozenset[str]) -> list[str]:
        versions = [f"version {number}" for number, digest in sorted(self.after.versions.items()) if digest in digests]
        return versions + [f"release {release.name}" for release in self.after.releases if release.digest in digests]

    def _releases(self) -> Iterator[str]:
        earlier = {release.name: release for release in self.before.releases}
        yanked, active, still_yanked = list[str](), list[str](), list[str]()
        for release in self.after.releases:
            old = earlier.get(release.name)
            if old is None:
                yield f"Release {release.name} is on the channel {release.channel}, and its name is spent for good."
            elif release.is_yanked != old.is_yanked:
                (yanked if release.is_yanked else active).append(f"release {release.name}")
            elif release.is_yanked and old.is_withdrawn and not release.is_withdrawn:
                still_yanked.append(f"release {release.name}")
        if yanked:
            yield f"{_subject(yanked)} yanked. Channels and ranges pass over a yanked release, and exact pins do not."
        if active:
            yield f"{_subject(active)} no longer yanked."
        if still_yanked:
            yield f"{_subject(still_yanked)} still yanked."
        if self.after.releases != self.before.releases and self.after.live and self.after.live == self.before.live:
            yield f"Version {self.after.live} stays live for those who pin nothing."

    def _places(self) -> Iterator[str]:
        before, after = self.before, self.after
        old_home, home = before.collections[0], after.collections[0]
        if home != old_home:
            yield f"Its home is {home.name}, whose members edit and approve it in place of those of {old_home.name}."
            if home in before.collections:
                yield f"Its link into {home.name} goes."
        for collection in after.shown_collections:
            if collection not in before.collections:
                yield f"{capfirst(_describe_readers([collection]))} can read and sync what is live."
                barred = [f"release {item.name}" for item in after.releases if collection.pk not in item.admitted_to]
                if barred:
                    yield f"{_subject(barred)} not served in {collection.name}, whose review policy is stricter."
        for collection in before.shown_collections:
            if collection not in after.collections:
                yield (
                    f"It leaves {collection.name}: {_describe_readers([collection])} lose it on their next sync, "
                    "unless they can read another of its collections."
                )
        if after.collections != before.collections and after.policy and after.policy != before.policy:
            yield f"Its changes, including those that wait, need {_describe_policy(after.policy)}."

    def _pins(self) -> Iterator[str]:
        """Describe pins by collection, since each may serve different releases. Compare a new one with the old home."""
        before, after = self.before, self.after
        groups: dict[tuple[PinChange, ...], list[Collection]] = defaultdict(list)
        for collection in after.shown_collections:
            earlier = before.releases_in(collection if collection in before.collections else before.collections[0])
            groups[tuple(changed_pins(earlier, after.releases_in(collection)))].append(collection)
        for pin_changes, collections in groups.items():
            place = f"in {_listed(item.name for item in collections)}, " if len(groups) > 1 else ""
            for sentence in _describe_pins(pin_changes):
                yield capfirst(place + sentence)

    def _dependents(self) -> Iterator[str]:
        before, after = self.before, self.after
        names = sorted({name for name, pin in before.dependents if before.meets(pin) and not after.meets(pin)})
        if names:
            yield (
                f"It is needed by {_listed(names)}, which {'is' if len(names) == 1 else 'are'} still delivered. "
                "Each sync says what is lacking, and fails."
            )

    @cached_property
    def _changes_by_outcome(self) -> dict[str, list[Change]]:
        before, after, outcomes = self.before, self.after, defaultdict(list)
        for change in before.waiting:
            if change not in after.waiting:
                if after.is_archived:  # Otherwise the action proposed this same change, and made it live.
                    outcomes["closed"].append(change)
            elif after.cannot_approve(change) and not before.cannot_approve(change):
                outcomes["no longer approvable"].append(change)
            elif change.needs_rebase(after.latest, after.releases) and not change.needs_rebase(
                before.latest, before.releases
            ):
                outcomes["stale, and must be rebased and approved afresh"].append(change)
            elif change.is_release_only(after.releases) != change.is_release_only(before.releases):
                goes_live = "no longer" if change.is_release_only(after.releases) else "now"
                outcomes[f"{goes_live} set to go live on approval"].append(change)
            elif after.collections[0] != before.collections[0]:
                outcomes[f"for the reviewers of {after.collections[0].name} to decide"].append(change)
        return outcomes

    def _changes(self) -> Iterator[str]:
        for outcome, group in self._changes_by_outcome.items():
            subject = "1 waiting change is" if len(group) == 1 else f"{len(group):,} waiting changes are"
            yield f"{subject} {outcome}: {_listed(self.before.waiting[change] for change in group)}."


def _describe_pins(pin_changes: Sequence[PinChange]) -> Iterator[str]:
    by_target = defaultdict(list)
    for change in pin_changes:
        by_target[change.new].append(f"@{change.pin}")
    for target, pins in by_target.items():
        subject = f"the pin {pins[0]} resolves" if len(pins) == 1 else f"the pins {_listed(pins)} resolve"
        yield f"{subject} to {target or 'nothing'}."
    for change in pin_changes:
        if change.strands_narrower_ranges:
            yield f"a range within @{change.pin} that starts above {change.new} resolves to nothing."


def _describe_readers(collections: Sequence[Collection]) -> str:
    """Name the readers of `collections`, without revealing whether there are links that the actor cannot see."""
    if not collections:
        return "its readers"
    is_internal = any(collection.visibility == Visibility.INTERNAL for collection in collections)
    return f"the readers of {_listed(item.name for item in collections)}{' (everyone here)' if is_internal else ''}"


def _describe_policy(policy: Policy) -> str:
    count = policy.required_approvals
    approvals = f"{count} approval{'' if count == 1 else 's'}" if count else "no approval"
    own = ", which their authors may give," if count and policy.allow_self_approval else ""
    checks = "".join(f", and the check {name}" for name in policy.required_checks)
    return f"{approvals}{own} and {'a passed' if policy.require_eval else 'no'} eval{checks}"


def _listed(items: Iterable[str]) -> str:
    names = list(items)
    if len(names) > _MAX_LISTED:
        names[_MAX_LISTED:] = [f"{len(names) - _MAX_LISTED:,} more"]
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def _subject(names: Sequence[str]) -> str:
    return f"{capfirst(_listed(names))} {'is' if len(names) == 1 else 'are'}"
