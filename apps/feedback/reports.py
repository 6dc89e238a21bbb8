"""The reports that callers send about a skill, and how the skill and version that they mean are found."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any
from uuid import UUID, uuid5

from django.db.models import Q, QuerySet
from django.utils import timezone

from apps.core.actor import Actor
from apps.core.errors import Invalid
from apps.core.prepared import prepared
from apps.core.scrub import clean_and_scrub
from apps.feedback.deliveries import SavedDelivery, credential_of, last_delivered, saved_delivery_columns
from apps.publishing.cache.selections import cached_collection_names
from apps.publishing.models import Release, Version
from apps.versioning.models import Skill
from apps.versioning.plugin_skills import full_name, match_name, split_name
from skillnote.format.paths import repair_name
from skillnote.format.skill import Kind

# The original SkillNote's clients add one of these to a skill's folder name, and report that name.
_FOLDER_PREFIXES = ("skillnote-", "sn-")
_EARLIEST = datetime(2000, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, kw_only=True)
class FeedbackReport:
    """`skill` is a name, a former name or an id. A report with the `id` of an earlier one is a retry of it."""

    skill: str | UUID
    plugin_skill: str = ""  # If `skill` is a plugin's id, which of its skills is meant.
    agent: str
    version: int | None = None
    id: str = ""
    at: datetime | None = None
    session_id: str = ""

    def clean_time(self) -> datetime:
        """Return the time in UTC, but never a future one, which no date range would include."""
        now = timezone.now()
        if self.at and self.at < _EARLIEST:
            raise Invalid(f"at must be in {_EARLIEST.year} or later.")
        return min(self.at or now, now).astimezone(UTC)

    def clean_agent(self) -> str:
        return clean_and_scrub(self.agent, "agent name", 255) or "unknown"


@dataclass(frozen=True, kw_only=True)
class UseReport(FeedbackReport):
    session_name: str = ""
    invoked_by: str = ""
    outcome: str = ""
    suggested: bool = False


@dataclass(frozen=True, kw_only=True)
class SuggestionReport:
    """One session was told of a skill. The fields mean what they do in a `FeedbackReport`."""

    skill: str | UUID
    plugin_skill: str = ""
    id: str
    version: int | None = None


@dataclass(frozen=True, kw_only=True)
class RatingReport(FeedbackReport):
    stars: int
    outcome: str = ""  # The agent's own words.


def report_key(skill_id: UUID, plugin_skill: str, *parts: object) -> UUID:
    """Return a stable id for `parts`, unique to one skill."""
    return uuid5(skill_id, plugin_skill + ascii(parts))


@dataclass(frozen=True)
class FeedbackTarget:
    id: UUID
    name: str
    published: int
    highest: int  # A pilot's version is above the published one.
    collection_ids: frozenset[int]
    saved_delivery: SavedDelivery | None  # To the actor for whom the skill was found.
    plugin_skill: str = ""

    def key(self, *parts: object) -> UUID:
        return report_key(self.id, self.plugin_skill, *parts)

    def version_used(self, actor: Actor, claimed: int | None) -> int:
        if claimed is None:
            delivered = last_delivered(actor, self.id, self.saved_delivery)
            # A restore can take away the version that the cache remembers.
            return self.published if delivered is None else min(delivered, self.highest)
        if not 0 <= claimed <= self.highest:
            raise Invalid(f"{self.name} has no version {claimed}.", "VERSION_NOT_FOUND")
        return claimed


def find_reported_skill(actor: Actor, skill: str | UUID, plugin_skill: str = "") -> FeedbackTarget | None:
    """Return None if the skill is unknown, or is in none of the actor's collections.

    A withdrawn or archived skill is still found: the use may be older than that, and its owners need to know.
    """
    if isinstance(skill, UUID):
        target = _find_visible(actor, skill)
        names = _plugin_skill_names(target) if target and plugin_skill else None
        return target if target is None or names is None else _within_plugin(target, plugin_skill, names)
    name = skill.strip().lower()[:320].lstrip("/")
    if not name.isprintable():
        return None
    prefix, plugin_skill = split_name(name)
    plugin = _find_visible(actor, prefix) if plugin_skill else None
    if plugin and (names := _plugin_skill_names(plugin)) is not None:
        target = _within_plugin(plugin, plugin_skill, names)
        if target.plugin_skill or prefix not in map(repair_name, cached_collection_names(actor).values()):
            return target
    # A marketplace delivers ordinary skills in a plugin too, which is named after their collection or themselves.
    name = name.rpartition(":")[2].lstrip("/")
    spellings = dict.fromkeys([name, *map(name.removeprefix, _FOLDER_PREFIXES)])
    return next(filter(None, (_find_visible(actor, spelling) for spelling in spellings)), None)


def _find_visible(actor: Actor, skill: str | UUID) -> FeedbackTarget | None:
    target = _load_skill(actor, skill)
    return target if target and not target.collection_ids.isdisjoint(cached_collection_names(actor)) else None


def _within_plugin(plugin: FeedbackTarget, wanted: str, names: list[str]) -> FeedbackTarget:
    """Return the skill. Any other part, such as a slash command, counts for the plugin as a whole."""
    name = match_name(wanted.strip(), names)
    return replace(plugin, name=full_name(plugin.name, name), plugin_skill=name) if name else plugin


@prepared
def _approved_plugin_skills(pk: UUID) -> QuerySet[Version, tuple[str | None]]:
    which, name = Q(skill_id=pk, revision__kind=Kind.PLUGIN.value), "revision__plugin_skills__name"
    return Version.objects.filter(which).values_list(name).union(Release.objects.filter(which).values_list(name))


def _plugin_skill_names(target: FeedbackTarget) -> list[str] | None:
    """Return the skills that a plugin has ever been approved with, or None if `target` is no plugin."""
    rows = _approved_plugin_skills(target.id)
    return [name for (name,) in rows if name] if rows else None


_NUMBERS = ("publication__version__number", "publication__last_pilot__version__number")
_COLUMNS = ("pk", "name", "home_id", "links__collection_id", *_NUMBERS)


@prepared
def _rows_by_id(pk: UUID, user_id: int, credential: str) -> QuerySet[Skill, tuple[Any, ...]]:
    return Skill.objects.filter(pk=pk).values_list(*_COLUMNS, *saved_delivery_columns(user_id, credential))


@prepared
def _rows_by_name(name: str, user_id: int, credential: str) -> QuerySet[Skill, tuple[Any, ...]]:
    return Skill.objects.filter(names__name=name).values_list(*_COLUMNS, *saved_delivery_columns(user_id, credential))


def _load_skill(actor: Actor, skill: str | UUID) -> FeedbackTarget | None:
    caller = (actor.user_id or 0, credential_of(actor))
    rows = _rows_by_id(skill, *caller) if isinstance(skill, UUID) else _rows_by_name(skill, *caller)
    if not rows:
        return None
    pk, name, home_id, _, published, last_pilot, *delivery = rows[0]
    if published is None and not Release.objects.filter(skill_id=pk).exists():
        return None
    collection_ids = frozenset({home_id, *(link for _, _, _, link, *_ in rows if link)})
    saved = SavedDelivery(*delivery) if delivery[0] else None
    return FeedbackTarget(pk, name, published or 0, max(published or 0, last_pilot or 0), collection_ids, saved)
