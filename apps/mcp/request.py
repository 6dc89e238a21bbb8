"""`McpRequest`, through which every MCP handler reads skills, so that all of them go by `deliverable`."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from urllib.parse import unquote

from django.conf import settings
from django.db import DatabaseError
from django.db.models import QuerySet

from apps.access.selectors import Selection
from apps.api.addresses import site_address
from apps.api.asgi.authentication import Caller
from apps.core.actor import Scope
from apps.core.errors import Invalid, NotFound
from apps.core.models import SiteSettings
from apps.core.selectors import site_settings
from apps.core.threads import write_without_waiting
from apps.feedback.actions import record_use
from apps.feedback.reports import UseReport
from apps.publishing.cache.listing import LiveSkill, is_selected, live_skills_up_to
from apps.publishing.cache.selections import cached_selection
from apps.publishing.models import Publication
from apps.publishing.pilots.selectors import with_pilots
from apps.publishing.pins import announce_delivery
from apps.publishing.selectors import deliverable, get_deliverable
from apps.publishing.served import ServedSkill, with_plugin_skills
from apps.versioning.plugin_skills import split_typed_name

logger = logging.getLogger(__name__)

SCOPE_KEY = "skillnote.mcp_request"
VERSION_KEY = "skillnote/version"


def clean_line(text: str) -> str:
    """Return a name, path or cursor. Raise Invalid if a database could not compare it."""
    if "\x00" in text or len(text) > 2000:
        raise Invalid("A name or path is too long, or holds a NUL byte.")
    return text


class McpRequest:
    """The caller of one MCP request, and the skills that it may list, search and load."""

    def __init__(self, caller: Caller) -> None:
        self.caller, self.actor = caller, caller.actor
        self.client_name = ""  # It is set only if this request's message names the client.

    @cached_property
    def selection(self) -> Selection:
        return cached_selection(self.actor, self.caller.listed("collections"))

    @property
    def search_selection(self) -> Selection | None:
        """The collections that can be searched and loaded. None means all that the caller may read, listed or not."""
        return self.selection if self.caller.listed("collections") else None

    @cached_property
    def site(self) -> SiteSettings:
        return site_settings(self.actor)

    @property
    def can_read(self) -> bool:
        return self.actor.has(Scope.READ)

    @property
    def session_id(self) -> str:
        return self.caller.request.headers.get("Mcp-Session-Id", "").partition(".")[0][:64]

    @property
    def agent(self) -> str:
        headers = self.caller.request.headers
        in_session = unquote(headers.get("Mcp-Session-Id", "").partition(".")[2])
        name = self.client_name or in_session or headers.get("User-Agent", "").partition("/")[0]
        return "".join(filter(str.isprintable, name))[:64] or "mcp"

    def absolute_url(self, path: str) -> str:
        return site_address(self.caller.request) + path

    def skills(self) -> QuerySet[Publication]:
        """Return the skills that are listed as tools, prompts and resources."""
        return deliverable(self.actor, self.selection)

    def findable_skills(self) -> QuerySet[Publication]:
        return deliverable(self.actor, self.search_selection)

    def received(self, publications: Iterable[Publication]) -> list[ServedSkill]:
        """Return live skills in the versions that this caller receives, with each plugin followed by its skills."""
        return with_plugin_skills(with_pilots(self.actor, list(map(ServedSkill.of, publications))))

    def count_skills(self) -> int:
        """Count as `skills_if_few` does. The join gives a plugin a row for each of its skills."""
        return self.skills().values("version__revision__plugin_skills").count()

    def skills_if_few(self) -> list[LiveSkill] | None:
        """Return the listed skills, or None if there are too many for each to be a tool."""
        return live_skills_up_to(self.actor, self.selection, settings.MCP_SKILL_TOOLS)

    def page(self, cursor: str | None, size: int) -> tuple[list[ServedSkill], str | None]:
        """Return the skills whose names sort after `cursor`, and the next cursor. A plugin's skills take its place."""
        if not self.can_read:
            return [], None
        items = list(self.skills().filter(skill__name__gt=clean_line(cursor or ""))[: size + 1])
        skills = [skill for skill in self.received(items[:size]) if not skill.is_whole_plugin]
        return skills, items[size - 1].skill.name if len(items) > size else None

    def get_skill(self, name: str) -> ServedSkill:
        """Return a live skill, plugin or PLUGIN:SKILL by its name or an old one. Raise NotFound, with the reason."""
        name, name_in_plugin = split_typed_name(clean_line(name).strip())
        try:
            publication = get_deliverable(self.actor, name)
        except NotFound as refusal:
            raise NotFound(f"{refusal.message} {self.unavailable_notice}".strip(), refusal.code) from refusal
        if self.search_selection is None or is_selected(publication.skill, self.selection):
            (skill,) = with_pilots(self.actor, [ServedSkill.of(publication)])
            return skill.named(name_in_plugin)
        text = f"{name} is not in this connection's collections. They are chosen with ?collections= in its address."
        raise NotFound(text, "SKILL_NOT_FOUND")

    @property
    def unavailable_notice(self) -> str:
        """A sentence that names the unavailable collections, so that they are not mistaken for empty ones."""
        if not self.site.deliver_to_agents:
            return "Every collection is unavailable: an admin has switched off delivery to agents."
        names = ", ".join(self.selection.unavailable)
        return names and f"These collections are unavailable, because they are unknown or not granted to you: {names}."

    def record_load(self, skill: ServedSkill, invoked_by: str) -> None:
        """Record that the skill was delivered and used."""
        number = skill.version.number
        announce_delivery(self.actor, {skill.skill.pk: number})
        if skill.is_whole_plugin:  # That gave only a list of its skills.
            return
        # The server saw this use itself, so it counts whether or not the token may send reports.
        reporter = replace(self.actor, scopes=frozenset({Scope.FEEDBACK}))
        report = UseReport(
            skill=skill.skill.pk,
            plugin_skill=skill.name_in_plugin,
            agent=self.agent,
            version=number,
            session_id=self.session_id,
            invoked_by=invoked_by,
        )
        try:
            write_without_waiting(lambda: record_use(actor=reporter, report=report))
        except DatabaseError:
            logger.exception("A load of %s was served but not counted", skill.name)
