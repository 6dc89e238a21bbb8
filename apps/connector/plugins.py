"""Builds a collection's claude.ai plugin, and compares the plugins that a browser should have with those it has.

A plugin is never stored. Its digest determines its bytes.
"""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypedDict
from uuid import UUID

from django.conf import settings

from apps.access.models import Collection
from apps.access.selectors import Selection, delivering_collections, select_collections
from apps.connector.credentials import actor_for_browser
from apps.connector.models import Browser, OptOut
from apps.core.actor import Actor
from apps.packaging.layout import OWNER, plugin_description
from apps.publishing.cache.invalidation import ANY_EVENT
from apps.publishing.cache.store import TaggedCache, refresh_caches
from apps.publishing.models import Link, Publication, Withdrawal
from apps.publishing.selectors import deliverable
from apps.versioning.models import Revision
from apps.versioning.storage import file_rows, read_small_blobs, revision_files, stored_files
from skillnote.format.errors import FormatError
from skillnote.format.lint import TARGETS, target_warnings
from skillnote.format.paths import SKILL_MD
from skillnote.format.skill import load_files
from skillnote.format.tree import File

MARKETPLACE = "SkillNote"
OPTED_OUT = "opted out of claude.ai"
_IS_A_PLUGIN = "it is a plugin, and only single skills go to claude.ai; add MCP there to get its skills"

_MAX_CACHED_REASONS = 50_000
_refusal_reasons: dict[str, str] = {}  # By digest, since parsing every SKILL.md again after each event would be slow.
CURRENT, MISSING, STALE, WITHDRAWN, TO_RETIRE = "current", "missing", "stale", "withdrawn", "to retire"


class PluginContent(TypedDict):
    """A plugin's content. The digest is None and the skills are empty when the browser cannot tell."""

    digest: str | None
    skills: dict[str, str]  # Digests by skill id.


PluginContents = dict[str, PluginContent]  # By the plugin's name.


class PluginSkill(NamedTuple):
    id: UUID
    name: str
    version: int
    digest: str
    reason: str  # Why it is left out, if it is.


@dataclass(frozen=True)
class Plugin:
    name: str
    collection: str
    skills: tuple[PluginSkill, ...]
    left_out: tuple[PluginSkill, ...]

    @property
    def display_name(self) -> str:
        return f"{MARKETPLACE}: {self.collection}"

    @property
    def manifest(self) -> bytes:
        fields = {
            "name": self.name,
            "displayName": self.display_name,
            "description": plugin_description(self.collection),
            "author": {"name": OWNER},
        }
        return json.dumps(fields, indent=2).encode() + b"\n"

    @cached_property
    def digest(self) -> str:
        lines = "".join(f"{skill.digest} {skill.name}\n" for skill in self.skills)
        return hashlib.sha256(self.manifest + lines.encode()).hexdigest()

    def files(self) -> list[File]:
        rows = file_rows(skill.digest for skill in self.skills)
        stored = [
            row._replace(path=f"skills/{skill.name}/{row.path}") for skill in self.skills for row in rows[skill.digest]
        ]
        return [File.from_bytes(".claude-plugin/plugin.json", self.manifest), *stored_files(stored)]


# The key is the set of collections, because a collection has the same plugin for all its readers.
_plugin_cache: TaggedCache[frozenset[tuple[int, str]], tuple[Plugin, ...]] = TaggedCache(64)


def get_plugins(actor: Actor, selection: Selection) -> tuple[Plugin, ...]:
    """Return a plugin for each collection, even an empty one. `selection` must hold only what `actor` may receive."""
    refresh_caches(actor)
    key = frozenset(selection.names_by_id.items())
    return _plugin_cache.get(key, lambda: _build_plugins(actor, selection), lambda _: [ANY_EVENT])


def _build_plugins(actor: Actor, selection: Selection) -> tuple[Plugin, ...]:
    served = list(deliverable(actor, selection))
    reasons = reasons_to_leave_out([(live.skill_id, live.version.revision) for live in served])
    links = defaultdict(set)
    selected = Link.objects.filter(collection__in=list(selection.names_by_id))
    for skill_id, pk in selected.values_list("skill_id", "collection_id"):
        links[skill_id].add(pk)
    members = defaultdict(list)
    for live in served:
        member = PluginSkill(live.pk, live.skill.name, live.version.number, live.version.revision_id, reasons[live.pk])
        for pk in {live.skill.home_id, *links[live.pk]}:
            members[pk].append(member)
    plugins: dict[str, Plugin] = {}
    for pk, collection in sorted(selection.names_by_id.items()):
        name = re.sub(r"[^a-z0-9]+", "-", collection.lower()).strip("-") or "skills"
        while name in plugins:  # As with a_b and a-b. The older collection keeps the name.
            name = f"{name}-{pk}"
        by_name = sorted(members[pk], key=lambda member: member.name)  # Databases differ in how they order names.
        skills = tuple(member for member in by_name if not member.reason)
        plugins[name] = Plugin(name, collection, skills, tuple(member for member in by_name if member.reason))
    return tuple(plugins[name] for name in sorted(plugins))


def reasons_to_leave_out(skills: Sequence[tuple[UUID, Revision]]) -> dict[UUID, str]:
    """Return why each skill cannot go to claude.ai, by skill id. The reason is blank if it can."""
    opted_out = set(OptOut.objects.values_list("pk", flat=True))
    reasons = {revision.pk: _refusal_reasons.get(revision.pk) for _, revision in skills}
    unread = [revision for _, revision in skills if reasons[revision.pk] is None]
    texts = read_small_blobs(filter(None, (revision.skill_md_id for revision in unread)))
    if len(_refusal_reasons) > _MAX_CACHED_REASONS:
        _refusal_reasons.clear()
    for revision in unread:
        reason = _refusal_reason(texts[revision.skill_md_id]) if revision.skill_md_id else _IS_A_PLUGIN
        reasons[revision.pk] = _refusal_reasons[revision.pk] = reason
    return {pk: OPTED_OUT if pk in opted_out else reasons[revision.pk] or "" for pk, revision in skills}


def _refusal_reason(skill_md: bytes) -> str:
    try:
        content = load_files([File.from_bytes(SKILL_MD, skill_md)], settings.LIMITS)
    except FormatError as error:  # The limits have been lowered since it was taken.
        return str(error)
    return "; ".join(message.text for message in target_warnings(content, TARGETS["claude-ai"]))


def plugin_contents(plugins: Iterable[Plugin]) -> PluginContents:
    return {
        plugin.name: PluginContent(
            digest=plugin.digest, skills={str(skill.id): skill.digest for skill in plugin.skills}
        )
        for plugin in plugins
    }


def fingerprint(contents: PluginContents) -> str:
    digests = sorted((name, content["digest"]) for name, content in contents.items())
    return hashlib.sha256(json.dumps(digests).encode()).hexdigest()


def upload_files(publication: Publication) -> list[File]:
    """Return one skill's files in a folder of its name, as claude.ai's upload form expects."""
    files = revision_files(publication.version.revision)
    return [file.moved(f"{publication.skill.name}/{file.path}") for file in files]


def offered_collections(browser: Browser) -> list[tuple[Collection, bool]]:
    """Return the published collections that the browser may take, and whether each is switched on."""
    if not browser.is_connected:
        return []
    actor = actor_for_browser(browser)
    covered = select_collections(actor).names_by_id
    switches = dict(browser.switches.values_list("collection_id", "is_on"))
    published = delivering_collections(actor).filter(claude_ai__isnull=False).order_by("name")
    return [(item, switches.get(item.pk, item.pk in covered)) for item in published]


def wanted_plugins(browser: Browser) -> list[Plugin]:
    selection = Selection({offered.pk: offered.name for offered, is_on in offered_collections(browser) if is_on})
    if not selection.names_by_id:
        return []
    return [plugin for plugin in get_plugins(actor_for_browser(browser), selection) if plugin.skills]


@dataclass(frozen=True)
class PluginStatus:
    name: str
    state: str
    held_count: int | None  # None where the browser cannot say what is in it.
    wanted_count: int


def plugin_statuses(browser: Browser, wanted: Sequence[Plugin]) -> list[PluginStatus]:
    by_name = {plugin.name: plugin for plugin in wanted}
    rows = []
    for name in sorted({*by_name, *browser.held}):
        plugin, held = by_name.get(name), browser.held.get(name)
        held_count = (len(held["skills"]) or None) if held else 0
        rows.append(PluginStatus(name, _plugin_state(plugin, held), held_count, len(plugin.skills) if plugin else 0))
    return rows


def _plugin_state(plugin: Plugin | None, held: PluginContent | None) -> str:
    if plugin is None:
        return TO_RETIRE
    if held is None:
        return MISSING
    if held["digest"] == plugin.digest:
        return CURRENT
    wanted = {str(skill.id): skill.digest for skill in plugin.skills}
    replaced = [digest for pk, digest in held["skills"].items() if wanted.get(pk) != digest]
    is_taken_back = held["skills"].keys() - wanted.keys() or Withdrawal.objects.filter(pk__in=replaced).exists()
    return WITHDRAWN if is_taken_back else STALE
