"""Who receives which pilot. A pilot grants nothing, so callers lay these only over skills that the actor may read."""

from collections.abc import Collection, Iterable, Sequence
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet

from apps.access.models import Role
from apps.accounts.models import Membership
from apps.core.actor import Actor
from apps.publishing.cache.invalidation import rights_tags
from apps.publishing.cache.store import TaggedCache, refresh_caches
from apps.publishing.models import Pilot, Release, Version
from apps.publishing.served import ServedSkill
from apps.publishing.status import SkillStatus, served_filter
from apps.versioning.models import RevisionFile

# A member may still hold a pilot that a newer one replaced, and sync compares their edits with it.
HELD_BY_MEMBERS = (Pilot.State.RUNNING, Pilot.State.REPLACED)
_NOT_STOPPED = (*HELD_BY_MEMBERS, Pilot.State.PROMOTED)

_pilot_groups: TaggedCache[int | None, frozenset[int]] = TaggedCache(20_000_000, lambda key, ids: 700 + 80 * len(ids))


def cached_pilot_groups(actor: Actor) -> frozenset[int]:
    """Return the ids of the actor's groups that are a collection's pilot group. For most people there are none."""

    def read() -> frozenset[int]:
        own = Membership.objects.filter(user_id=actor.user_id or 0, group__piloting__isnull=False)
        return frozenset(own.values_list("group_id", flat=True))

    if actor.as_of is None:  # Such an actor may be inside a transaction that changes the groups.
        return read()
    refresh_caches(actor)
    return _pilot_groups.get(actor.user_id, read, lambda ids: rights_tags(actor))


def peek_pilot_groups(actor: Actor) -> frozenset[int] | None:
    """Return `cached_pilot_groups` if it is known with no query. The caller has checked that the caches are fresh."""
    return _pilot_groups.peek(actor.user_id)


def pilots_of_groups(group_ids: Collection[int], states: Sequence[str] = (Pilot.State.RUNNING,)) -> QuerySet[Pilot]:
    """Return the pilots that these groups are served. Their members are whoever is in them now."""
    served = served_filter("version__skill__publication", "version__revision")
    pilots = Pilot.objects.filter(served, state__in=states, version__skill__home__pilot_group__in=group_ids)
    return pilots.select_related("version__revision", "version__skill")


def piloted_versions(actor: Actor, skill_ids: Iterable[UUID]) -> dict[UUID, Version]:
    """Return the versions that `actor` receives in place of the live ones, among these skills."""
    if not (group_ids := cached_pilot_groups(actor)) or not (ids := set(skill_ids)):
        return {}
    pilots = pilots_of_groups(group_ids)
    if len(ids) == 1:
        pilots = pilots.filter(version__skill__in=ids)
    return {pilot.version.skill_id: pilot.version for pilot in pilots if pilot.version.skill_id in ids}


def piloted_files(actor: Actor, skill_ids: Iterable[UUID]) -> QuerySet[RevisionFile]:
    digests = [version.revision_id for version in piloted_versions(actor, skill_ids).values()]
    return RevisionFile.objects.filter(revision__in=digests)


def visible_pilot(actor: Actor, status: SkillStatus) -> Pilot | None:
    """Return the skill's running pilot, if `actor` edits the skill or receives the pilot."""
    if status.pilot and (status.holds(Role.EDITOR) or piloted_versions(actor, [status.skill.pk])):
        return status.pilot
    return None


def received_number(actor: Actor, status: SkillStatus) -> int:
    """Return the number of the version that `actor` receives without a pin."""
    piloted = piloted_versions(actor, [status.skill.pk]) if status.pilot else {}
    return piloted[status.skill.pk].number if piloted else status.published_number


def with_pilots(actor: Actor, skills: Sequence[ServedSkill]) -> list[ServedSkill]:
    """Return live skills as `actor` receives them. A plugin's skill is left out if the plugin's pilot lacks it."""
    versions = piloted_versions(actor, (skill.skill.pk for skill in skills))
    piloted = {pk: ServedSkill(version.skill, version) for pk, version in versions.items()}
    received = []
    for skill in skills:
        if whole := piloted.get(skill.skill.pk):
            received += [each for each in (whole, *whole.members) if each.name_in_plugin == skill.name_in_plugin]
        else:
            received.append(skill)
    return received


def stopped_filter(version: str = "") -> Q:
    """Match the versions whose pilot was stopped, given the path from the queried model to the version."""
    return Q((f"{version}__pilot__state" if version else "pilot__state", Pilot.State.STOPPED))


def stopped_versions() -> QuerySet[Version]:
    """Return the stopped pilots whose content is served to nobody: no other version or release of the skill has it."""
    same_content = {"skill": OuterRef("skill"), "revision": OuterRef("revision")}
    other_versions = Version.objects.filter(Q(pilot=None) | Q(pilot__state__in=_NOT_STOPPED), **same_content)
    return Version.objects.filter(
        stopped_filter(), ~Exists(other_versions), ~Exists(Release.objects.filter(**same_content))
    )
