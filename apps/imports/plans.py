"""Decide what an import does with each chosen skill.

The import job acts on `ImportPlanner`'s decisions. `forecast_import` makes the same decisions without writing, so that
the page can show them beforehand.
"""

import hashlib
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import TypeAlias

from django.db.models import Exists, F, OuterRef, QuerySet

from apps.access.models import Collection, Role
from apps.access.policy import site_default, stated_policy
from apps.access.selectors import collection_ids, collections_for, find_collection
from apps.authoring.models import Change
from apps.authoring.uploads import list_paths, refuse_name_repair_clash
from apps.core.actor import Actor
from apps.core.errors import Invalid, Refusal
from apps.core.prepared import prepared
from apps.core.queries import batches
from apps.imports import selectors
from apps.imports.content import PLUGIN_KEEPS_NAME, SkillSummary
from apps.imports.models import Import, Preview, Source, UpstreamSkill
from apps.publishing.models import Withdrawal
from apps.publishing.status import is_withdrawn, latest_version_field
from apps.versioning.models import Skill, SkillName
from apps.versioning.names import numbered_names
from skillnote.format.paths import is_skill_name
from skillnote.format.skill import Kind

RENAME, SKIP, REPLACE = ON_CONFLICT = ("rename", "skip", "replace")
ARCHIVED_HERE = "The skill is archived here, so it does not follow upstream."

OfferedSkill: TypeAlias = SkillSummary | Preview


@dataclass(frozen=True)
class ImportChoices:
    """What the user chose to import, and what to do when a name is taken.

    `selection` holds names or paths, and None means every skill that is not nested. The mappings are keyed by path.

    The page sets `is_by_row`. Then `on_conflict` applies only to names that other skills hold here. Unless its own row
    says otherwise, a skill that follows the source is merged, and a second skill with the same name is renamed.
    """

    selection: Sequence[str] | None = None
    on_conflict: str = RENAME
    conflicts: Mapping[str, str] = field(default_factory=dict)
    names: Mapping[str, str] = field(default_factory=dict)
    is_by_row: bool = False

    def check(self) -> None:
        self.check_conflicts()
        if self.selection is not None and not self.selection:
            raise Invalid("Choose at least one skill.")
        chosen = set(self.selection or ())
        for path, name in self.names.items():
            if not is_skill_name(name) and (path in chosen or not self.is_by_row):
                raise Invalid(_invalid_name_message(name), field=f"names:{path}")

    def check_conflicts(self) -> None:
        if not {self.on_conflict, *self.conflicts.values()} <= set(ON_CONFLICT):
            raise Invalid(f"On a name clash, choose one of {', '.join(ON_CONFLICT)}.", field="on_conflict")


def _invalid_name_message(name: str) -> str:
    return f"{name[:100]} is not a skill's name: use up to 64 of a-z and 0-9, with single hyphens."


class Clash(StrEnum):
    NONE = ""
    IMPORTED = "imported"  # A local skill already follows it, through this collection's source.
    TWIN = "twin"  # An earlier skill in this import has the same name.
    EDITABLE = "editable"  # Its name is held by a skill that the importer may edit.
    TAKEN = "taken"  # Its name is held by a skill that the importer may not edit.


class Effect(StrEnum):
    CREATE = "create"
    COPY = "copy"  # It is created under a numbered name.
    MERGE = "merge"  # Upstream's edits are merged into the skill that follows it.
    OVERWRITE = "overwrite"  # The skill that follows it loses its edits.
    REPLACE = "replace"  # The skill that holds its name gets its content, and follows it.
    ADOPT = "adopt"  # The skill that holds its name has its content already, and follows it.
    UNCHANGED = "unchanged"
    SKIP = "skip"
    REFUSE = "refuse"


@dataclass(frozen=True)
class NameHolder:
    """The skill that holds a name. `skill` is None if an earlier row of the forecast would create it."""

    name: str
    skill: Skill | None
    is_editable: bool
    is_followed: bool
    # These are its latest and waiting contents, if it is in the import's collection.
    digests: frozenset[str] = frozenset()
    is_plugin: bool = False


@dataclass(frozen=True)
class Decision:
    effect: Effect
    name: str  # This is the skill's local name.
    reason: str = ""
    holder: NameHolder | None = None
    clash: Clash = Clash.NONE
    overwrites: bool = False  # `replace` was chosen, which also proposes content that was turned down before.
    advice: str = ""

    @property
    def is_imported(self) -> bool:
        return self.effect not in (Effect.UNCHANGED, Effect.SKIP, Effect.REFUSE)


class ImportPlanner:
    """Decides one skill at a time, in the source's order.

    `home` is None if the collection does not exist yet. `inner` is the result of `followed_inside`.
    """

    def __init__(
        self,
        actor: Actor,
        home: Collection | None,
        choices: ImportChoices,
        upstream_names: Container[str],
        inner: Mapping[str, list[UpstreamSkill]] | None = None,
    ) -> None:
        self._inner = inner or {}
        self._actor, self._home, self._choices, self._upstream_names = actor, home, choices, upstream_names
        self._holders: dict[str, NameHolder | None] = {}
        # This maps a name to the path and digest of the first skill imported under it.
        self._first: dict[str, tuple[str, str]] = {}

    def decide(self, offered: OfferedSkill, entry: UpstreamSkill | None, is_followed: bool) -> Decision:
        """Decide what to do with one skill. `is_followed` says that the entry's skill still holds a name."""
        choices, first = self._choices, self._first.get(offered.name)
        row_choice, given_name = choices.conflicts.get(offered.path), choices.names.get(offered.path)
        if first and entry and entry.skill_id:
            first = None
        choice = row_choice or (RENAME if choices.is_by_row and (is_followed or first) else choices.on_conflict)
        if is_followed:
            assert entry is not None
            assert entry.skill is not None
            effect = {RENAME: Effect.MERGE, REPLACE: Effect.OVERWRITE, SKIP: Effect.SKIP}[choice]
            reason = "it has been imported already" if choice == SKIP else ""
            return Decision(effect, entry.skill.name, reason, clash=Clash.IMPORTED, overwrites=choice == REPLACE)

        name = given_name or (entry.own_name if entry else "") or offered.name
        if not is_skill_name(name):
            return Decision(Effect.REFUSE, offered.name, _invalid_name_message(name))
        if offered.kind == Kind.PLUGIN and name != offered.name:
            return Decision(Effect.REFUSE, offered.name, PLUGIN_KEEPS_NAME)
        holder = self._holder(name)
        if choice == RENAME and holder and self._is_own_skill(offered, holder):
            choice = REPLACE
        is_renamed = given_name or row_choice == RENAME or (choices.is_by_row and not row_choice)
        if choices.is_by_row and row_choice == SKIP:
            decision = Decision(Effect.SKIP, name, f"the name {name} is taken" if holder else "it was to be skipped")
        elif first and not is_renamed and first[1] == offered.digest:
            decision = Decision(Effect.UNCHANGED, name, f"identical to {first[0]}")
        elif first and not is_renamed:
            decision = Decision(Effect.REFUSE, name, f"the name {offered.name} was taken first by {first[0]}")
        elif holder:
            decision = self._resolve_clash(offered, name, holder, choice)
        else:
            decision = Decision(Effect.CREATE, name)
        clash = Clash.NONE if holder is None else Clash.EDITABLE if holder.is_editable else Clash.TAKEN
        decision = replace(decision, advice=self._describe_doubles(offered))
        return replace(decision, clash=Clash.TWIN if first else clash, overwrites=choice == REPLACE)

    def _is_own_skill(self, offered: OfferedSkill, holder: NameHolder) -> bool:
        """Return whether a plugin's name is held by one of its skills, unedited. The plugin can take its place."""
        entries = self._inner.get(offered.path, ()) if offered.kind == Kind.PLUGIN else ()
        return any(entry.skill == holder.skill and not selectors.is_forked(entry) for entry in entries)

    def _describe_doubles(self, offered: OfferedSkill) -> str:
        entries = self._inner.get(offered.path, ()) if offered.kind == Kind.PLUGIN else ()
        names = sorted({entry.skill.name for entry in entries if entry.skill} - {offered.name})
        if not names:
            return ""
        return f"Its skills that were imported on their own stay until you archive them: {list_paths(names)}."

    def _resolve_clash(self, offered: OfferedSkill, name: str, holder: NameHolder, choice: str) -> Decision:
        if choice == SKIP:
            return Decision(Effect.SKIP, name, f"the name {name} is taken")
        if choice == REPLACE:
            reason = _replacement_refusal(offered, name, holder)
            return Decision(Effect.REFUSE, name, reason) if reason else Decision(Effect.REPLACE, name, holder=holder)
        if offered.digest not in holder.digests and offered.kind == Kind.PLUGIN:
            reason = f"the name {name} is taken, and {PLUGIN_KEEPS_NAME}; replace or skip it"
            return Decision(Effect.REFUSE, name, reason)
        if offered.digest not in holder.digests:
            free = (numbered for numbered in numbered_names(name) if numbered not in self._upstream_names)
            return Decision(Effect.COPY, next(numbered for numbered in free if not self.is_taken(numbered)))
        if holder.is_followed:  # The collection has this content, or is about to, so a copy would be useless.
            return Decision(Effect.UNCHANGED, name, "it is here already, from another source")
        return Decision(Effect.ADOPT, name, holder=holder)

    def record_import(self, path: str, name: str, digest: str) -> None:
        """Record that a skill was imported. `name` and `digest` are upstream's."""
        self._first.setdefault(name, (path, digest))

    def assume_done(self, offered: OfferedSkill, decision: Decision) -> None:
        """Make later decisions as if this skill had been imported. A forecast needs this, since it writes nothing."""
        if decision.effect in (Effect.CREATE, Effect.COPY):
            digests = frozenset([offered.digest] if decision.name == offered.name else [])
            self._holders[decision.name] = NameHolder(decision.name, None, True, True, digests)
        elif decision.holder:
            self._holders[decision.name] = replace(decision.holder, is_followed=True)
        if decision.effect not in (Effect.SKIP, Effect.REFUSE):
            self.record_import(offered.path, offered.name, offered.digest)

    def clear_cache(self, actor: Actor) -> None:
        """Drop the cached name holders. The job must see names and rights as they are when it reaches each skill."""
        self._actor, self._holders = actor, {}

    def prefetch(self, names: Iterable[str]) -> None:
        """Look up who holds `names`, and the numbered names that copies would get, in a few queries for them all."""
        searches = [numbered_names(name) for name in set(names) if is_skill_name(name)]
        while searches:
            tried = [next(search) for search in searches]
            self._load(tried)
            searches = [search for search, name in zip(searches, tried, strict=True) if self._holders[name]]

    def is_taken(self, name: str) -> bool:
        return self._holder(name) is not None

    def _holder(self, name: str) -> NameHolder | None:
        self._load([name])
        return self._holders[name]

    def _load(self, names: Iterable[str]) -> None:
        for batch in batches(name for name in names if name not in self._holders):
            self._holders.update(dict.fromkeys(batch))
            if not _taken_names(batch):  # Most names are free, and the query below is slow to build.
                continue
            named = SkillName.objects.filter(name__in=batch).select_related("skill__home", "skill__publication")
            rows = named.annotate(
                is_editable=Exists(collections_for(self._actor, Role.EDITOR).filter(pk=OuterRef("skill__home"))),
                is_followed=Exists(UpstreamSkill.objects.filter(skill=OuterRef("skill"))),
                latest=latest_version_field("skill__publication", "revision_id"),
                kind=F("skill__publication__version__revision__kind"),
            )
            digests = {row.skill_id: {row.latest} for row in rows if row.skill.home == self._home}
            waiting = Change.objects.filter(skill__in=list(digests), state__in=Change.WAITING)
            for skill_id, digest in waiting.values_list("skill", "revision"):
                digests[skill_id].add(digest)
            for row in rows:
                known = frozenset(digests.get(row.skill_id, ()))
                holder = NameHolder(row.skill.name, row.skill, row.is_editable, row.is_followed, known)
                self._holders[row.name] = replace(holder, is_plugin=row.kind == Kind.PLUGIN)


@prepared
def _taken_names(names: list[str]) -> QuerySet[SkillName, tuple[str]]:
    return SkillName.objects.filter(name__in=names).values_list("name")


def _replacement_refusal(offered: OfferedSkill, name: str, holder: NameHolder) -> str:
    if not holder.is_editable:
        return f"the name {name} is taken by a skill that you may not edit"
    if holder.name != name:
        return f"the name {name} is taken: it is an old name of {holder.name}"
    if holder.is_plugin and offered.kind != Kind.PLUGIN:
        return f"{name} is a plugin, and a plugin cannot become a skill"
    try:
        if holder.skill and name == offered.name:
            refuse_name_repair_clash(holder.skill, offered.name_repair, offered.digest)
    except Refusal as refusal:
        return refusal.message
    return ""


def followed_inside(pairs: Iterable[tuple[str, UpstreamSkill | None]]) -> dict[str, list[UpstreamSkill]]:
    """Group the followed entries of nested skills. Each pair has the path that a skill is nested in, and its entry."""
    inner = defaultdict(list)
    for outer, entry in pairs:
        if outer and entry and entry.skill_id:
            inner[outer].append(entry)
    return inner


def declined_reason(earlier: Change, is_scheduled: bool = False) -> str:
    """Return why the content of a finished change must not be proposed again, or "" if it may be."""
    # Closing a change is not a rejection, so a person may import its content again. Only the schedule may not.
    if earlier.state == Change.State.REJECTED or (earlier.state == Change.State.CLOSED and is_scheduled):
        return f"This content's change was {earlier.state}, so it is not proposed again."
    return "This content was withdrawn, so it is not proposed again." if is_withdrawn(earlier.revision) else ""


def pair_entries(entries: Sequence[UpstreamSkill], skills: Sequence[OfferedSkill]) -> dict[str, UpstreamSkill]:
    """Return the stored entry for each of upstream's skills that has one, by the skill's present path.

    The most reliable matches are made first, so an old copy such as a translation is not mistaken for a move.
    """
    pairs: dict[str, UpstreamSkill] = {}
    unpaired = sorted(entries, key=lambda entry: (entry.skill_id is None, entry.state == UpstreamSkill.State.REMOVED))
    for fields in (("path", "name"), ("name", "content"), ("name",), ("path",), ("content",)):
        candidates = defaultdict(list)
        for entry in reversed(unpaired):
            candidates[_match_key(entry, fields)].append(entry)
        for skill in skills:
            key = _match_key(skill, fields)
            if skill.path not in pairs and all(key) and candidates[key]:
                pairs[skill.path] = candidates[key].pop()
        paired_ids = {entry.pk for entry in pairs.values()}
        unpaired = [entry for entry in unpaired if entry.pk not in paired_ids]
    return pairs


def _match_key(skill: OfferedSkill | UpstreamSkill, fields: Iterable[str]) -> tuple[str, ...]:
    content = skill.nameless_hash if isinstance(skill, SkillSummary) else skill.likeness
    return tuple(content if name == "content" else getattr(skill, name) for name in fields)


@dataclass(frozen=True)
class ForecastRow:
    """One skill in a forecast. If it is not chosen, `decision` is what would happen if it were."""

    preview: Preview
    is_chosen: bool
    decision: Decision
    text: str


@dataclass(frozen=True)
class Forecast:
    rows: list[ForecastRow]
    source: Source | None
    notes: list[str]  # These say what the import does besides proposing skills.

    @property
    def fingerprint(self) -> str:
        """A hash that changes when a chosen skill would be treated differently. Plain new skills do not affect it."""
        special = [
            (row.preview.path, row.decision.effect.value, row.decision.name)
            for row in self.rows
            if row.is_chosen and row.decision.effect is not Effect.CREATE
        ]
        return hashlib.sha256(ascii(special).encode()).hexdigest()


def forecast_import(actor: Actor, import_: Import, collection_name: str, choices: ImportChoices) -> Forecast:
    """Return what importing the previewed skills would do. `choices.selection` must hold paths, and not names.

    The skills are looked up in batches, with no query for each one.
    """
    home = find_collection(actor, collection_name)
    source = selectors.existing_source(actor, import_, home) if home else None
    previews = list(selectors.previews(import_).defer("body", "files", "description", "warnings", "findings"))
    entries = _entries_by_path(source, previews)
    inner = followed_inside((preview.nested_in, entries.get(preview.path)) for preview in previews)
    planner = ImportPlanner(actor, home, choices, {preview.name for preview in previews}, inner)
    own_names = [entry.own_name for entry in entries.values()]
    planner.prefetch([*(preview.name for preview in previews), *choices.names.values(), *own_names])
    history, selection, rows = _ImportHistory(actor, previews, entries), set(choices.selection or ()), []
    for preview in filter(lambda preview: preview.digest, previews):
        entry, is_chosen = entries.get(preview.path), preview.path in selection
        is_followed = entry is not None and vars(entry)["is_followed"]
        decision = history.adjust(planner.decide(preview, entry, is_followed), preview, entry)
        if is_chosen:
            planner.assume_done(preview, decision)
        text = _describe_decision(decision, preview, home)
        if entry and decision.effect in (Effect.MERGE, Effect.OVERWRITE):
            is_renamed = not entry.own_name and decision.name != preview.name and not planner.is_taken(preview.name)
            text += f" It is renamed to {preview.name}." if is_renamed else ""
        text += f" {decision.advice}" if decision.advice and decision.is_imported else ""
        rows.append(ForecastRow(preview, is_chosen, decision, text))
    has_imports = any(row.is_chosen and row.decision.is_imported for row in rows)
    notes = _forecast_notes(actor, import_, collection_name.strip().lower(), home, source, has_imports)
    return Forecast(rows, source, notes)


def _entries_by_path(source: Source | None, previews: Sequence[Preview]) -> dict[str, UpstreamSkill]:
    if source is None:
        return {}
    is_named = Exists(SkillName.objects.filter(skill=OuterRef("skill")))
    rows = source.skills.select_related("source", "skill__publication", "change").annotate(is_followed=is_named)
    return pair_entries(list(rows.defer("description", "change__messages").order_by("pk")), previews)


class _ImportHistory:
    """Adjusts a forecast for content that was imported or declined before, which the job learns in `SkillUpdater`."""

    def __init__(self, actor: Actor, previews: Sequence[Preview], entries: Mapping[str, UpstreamSkill]) -> None:
        self._editable = collection_ids(actor, Role.EDITOR)
        self._withdrawn: set[str] = set()
        for digests in batches(preview.digest for preview in previews):
            self._withdrawn.update(Withdrawal.objects.filter(pk__in=digests).values_list("pk", flat=True))
        self._earlier: dict[str, Change] = {}
        pairs = ((preview, entries[preview.path]) for preview in previews if preview.path in entries)
        ended = (entry.ended_changes.get(_local_digest(preview, entry)) for preview, entry in pairs)
        for ids in batches(filter(None, ended)):
            changes = Change.objects.filter(pk__in=ids).select_related("revision__withdrawal").defer("messages")
            self._earlier.update({str(change.pk): change for change in changes})

    def adjust(self, decision: Decision, preview: Preview, entry: UpstreamSkill | None) -> Decision:
        if not decision.is_imported:
            return decision
        skill = entry.skill if entry and decision.effect in (Effect.MERGE, Effect.OVERWRITE) else None
        if skill and skill.home_id not in self._editable:
            reason = "the skill that follows it has moved to a collection that you may not edit"
            return replace(decision, effect=Effect.REFUSE, name=preview.name, reason=reason)
        digest = preview.digest if decision.name == preview.name else ""
        reason = ""
        if entry and (skill or decision.name == (entry.own_name or preview.name)):
            digest = _local_digest(preview, entry)
            is_waiting = entry.change is not None and entry.change.is_waiting
            is_merged = entry.merged_upstream[0] == digest
            if decision.effect is Effect.MERGE and is_waiting and entry.pending_id == digest:
                return replace(decision, effect=Effect.UNCHANGED, reason="its change is waiting for review already")
            if decision.effect is Effect.MERGE and is_merged and not is_waiting:
                return replace(decision, effect=Effect.UNCHANGED, reason=f"{decision.name} is up to date with it")
            if not (is_merged or decision.overwrites):
                earlier = self._earlier.get(entry.ended_changes.get(digest, ""))
                reason = ARCHIVED_HERE if selectors.is_archived(skill) else declined_reason(earlier) if earlier else ""
        if digest in self._withdrawn:
            reason = reason or "This exact content was withdrawn."
        return replace(decision, effect=Effect.REFUSE, reason=reason) if reason else decision


def _local_digest(preview: Preview, entry: UpstreamSkill) -> str:
    """Return the digest under the local name. For a renamed skill, it is known only if the last check saw it."""
    if not entry.own_name:
        return preview.digest
    return entry.digest if entry.likeness == preview.likeness else ""


def _describe_decision(decision: Decision, preview: Preview, home: Collection | None) -> str:
    name, reason = decision.name, decision.reason.removesuffix(".")
    if decision.effect is Effect.REPLACE:
        return _describe_replacement(decision, preview, home)
    created = preview.kind if name == preview.name else f"skill, {name}"
    return {
        Effect.CREATE: f"Proposed as a new {created}.",
        Effect.COPY: f"Proposed as a separate skill, {name}, because the name is taken.",
        Effect.MERGE: f"Upstream's edits are proposed for {name}, merged with ours.",
        Effect.OVERWRITE: f"Upstream's content is proposed for {name}, without our edits.",
        Effect.ADOPT: f"{name} has this content already, and will follow this source. No copy is made.",
        Effect.UNCHANGED: f"Nothing changes: {reason}.",
        Effect.SKIP: f"Skipped: {reason}.",
        Effect.REFUSE: f"Refused: {reason[:1].lower()}{reason[1:]}.",
    }[decision.effect]


def _describe_replacement(decision: Decision, preview: Preview, home: Collection | None) -> str:
    assert decision.holder is not None
    skill = decision.holder.skill
    what = "only the SKILL.md" if preview.is_lone_file else "all the files"
    text = f"Proposed in place of {what} of {decision.name}, which will follow this source"
    text += " and leave the one that it follows now." if decision.holder.is_followed else "."
    if skill and skill.home != home:
        text += f" It stays in {skill.home.name}, whose policy decides."
    return text + (" It is archived, and this would bring it back." if selectors.is_archived(skill) else "")


def _forecast_notes(
    actor: Actor, import_: Import, name: str, home: Collection | None, source: Source | None, imports_any: bool
) -> list[str]:
    if home is None and not imports_any:
        return [f"No skill would be imported, so the collection {name} is not made."]
    notes = [] if home else [f"This makes the collection {name}, with you as its owner."]
    name = home.name if home else name
    if source is None:
        notes.append(f"{name} will follow this source and check it daily, in your name.")
    elif source.owner_id != actor.user_id and not selectors.is_running(source):
        notes.append(f"You take over the stopped source from {source.owner.username}.")
    if source and import_.plugins and not source.plugins:
        notes.append("From now on, the source offers its plugins whole.")
    if import_.credential and (source is None or source.owner_id == actor.user_id or not selectors.is_running(source)):
        notes.append("Your credential is stored for its checks.")
    if (stated_policy(home) if home else site_default()).required_approvals:
        return [*notes, f"What is proposed in {name} waits for approval."]
    return [*notes, f"{name} asks for no approval, so what passes its checks can go live at once."]
