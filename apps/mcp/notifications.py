"""Sends list-changed notifications, only to the callers whose lists have changed."""

import json
from collections.abc import Sequence, Set
from typing import NamedTuple

import mcp_types as types
from django.conf import settings
from django.db.models import Q
from mcp.server.context import ServerRequestContext
from mcp.shared import subscriptions

from apps.access.selectors import Selection
from apps.api.asgi.authentication import Caller
from apps.api.asgi.streams import Fingerprints, Topic, broadcaster
from apps.core.actor import Actor, Scope
from apps.core.errors import Invalid
from apps.core.models import SiteSettings
from apps.mcp.request import clean_line
from apps.mcp.skills import is_model_invocable, is_user_invocable, parse_uri
from apps.mcp.tools import fixed_tools
from apps.publishing.pilots.selectors import piloted_versions
from apps.publishing.selectors import deliverable
from apps.publishing.served import ServedSkill, served_skills, with_plugin_skills
from apps.versioning.plugin_skills import full_name
from skillnote.format.skill import Kind

_MAX_SUBSCRIPTIONS = 1000
_LISTS: dict[str, subscriptions.ServerEvent] = {
    "tools": subscriptions.ToolsListChanged(),
    "prompts": subscriptions.PromptsListChanged(),
    "resources": subscriptions.ResourcesListChanged(),
}


class _Summary(NamedTuple):
    """A collection's skills as (name, version) pairs, which determine everything that the lists show."""

    all_skills: frozenset[tuple[str, int]]
    for_models: frozenset[tuple[str, int]]
    for_users: frozenset[tuple[str, int]]


def build_topic(caller: Caller, uris: Sequence[str] = ()) -> Topic:
    """Return what a stream watches: the caller's three lists, and the resources in `uris`."""
    if not caller.actor.has(Scope.READ):
        return Topic(_summarise, _combine, None)
    if len(uris) > _MAX_SUBSCRIPTIONS:
        raise Invalid(f"Subscribe to at most {_MAX_SUBSCRIPTIONS:,} resources.")
    names = {uri: clean_line(parse_uri(uri)[0]).lower() for uri in uris}
    collections = caller.listed("collections")

    def follow(actor: Actor, selection: Selection) -> Fingerprints:
        served = deliverable(actor, selection if collections else None).filter(skill__names__name__in=names.values())
        rows = list(served.values_list("skill__names__name", "pk", "version__revision_id")) if names else []
        piloted = piloted_versions(actor, (pk for _, pk, _ in rows))
        digests = {name: piloted[pk].revision_id if pk in piloted else digest for name, pk, digest in rows}
        return {uri: digests.get(name) for uri, name in names.items()}

    return Topic(_summarise, _combine, collections, frozenset(names.values()), follow)


def _summarise(actor: Actor, selection: Selection) -> _Summary:
    skills = deliverable(actor, selection).order_by()
    piloted = piloted_versions(actor, skills.exclude(last_pilot=None).values_list("pk", flat=True))
    in_pilots = with_plugin_skills([ServedSkill(version.skill, version) for version in piloted.values()])
    skills = skills.exclude(pk__in=piloted)
    rows = skills.values_list("skill__name", "version__revision__plugin_skills__name", "version__number")
    all_skills = frozenset((full_name(name, name_in_plugin), number) for name, name_in_plugin, number in rows)
    all_skills |= {(skill.name, skill.version.number) for skill in in_pilots if not skill.is_whole_plugin}
    # Only frontmatter that holds "user-invocable" or "disable-model-invocation" needs to be parsed.
    may_be_flagged = Q(version__revision__extra_frontmatter__contains="invoca") | Q(version__revision__kind=Kind.PLUGIN)
    to_parse = [*served_skills(skills.filter(may_be_flagged)), *in_pilots]
    flagged = {(skill.name, skill.version.number): skill.text for skill in to_parse}
    return _Summary(
        all_skills,
        all_skills - {key for key, revision in flagged.items() if not is_model_invocable(revision)},
        all_skills - {key for key, revision in flagged.items() if not is_user_invocable(revision)},
    )


def _combine(actor: Actor, selection: Selection, summaries: Sequence[_Summary], site: SiteSettings) -> Fingerprints:
    """Return a hash of each list. A frozenset caches its hash, so the cost does not grow with a collection."""
    max_tools = settings.MCP_SKILL_TOOLS
    is_few = all(len(summary.all_skills) <= max_tools for summary in summaries)
    is_few = is_few and len({skill for summary in summaries for skill in summary.all_skills}) <= max_tools
    skill_tools = frozenset(skill for summary in summaries if is_few for skill in summary.for_models)
    fixed = tuple((tool.name, *tool.input_schema["properties"]) for tool in fixed_tools(actor, site))
    return {
        "tools": hash((fixed, skill_tools)),
        "prompts": hash(frozenset(summary.for_users for summary in summaries if summary.for_users)),
        "resources": hash(frozenset(summary.for_models for summary in summaries if summary.for_models)),
    }


def format_events(changed: Set[str]) -> str:
    """Format the notifications for the GET stream that older protocol revisions use."""
    messages = (
        {"jsonrpc": "2.0", "method": f"notifications/{name}/list_changed"} for name in _LISTS if name in changed
    )
    return "".join(f"event: message\ndata: {json.dumps(message)}\n\n" for message in messages)


async def listen(
    caller: Caller, context: ServerRequestContext, params: types.SubscriptionsListenRequestParams
) -> types.SubscriptionsListenResult:
    """Handle `subscriptions/listen`. The SDK's handler has one bus for everyone, and cannot end a single stream."""
    wanted, request_id = params.notifications, context.request_id
    uris = frozenset(wanted.resource_subscriptions or ())
    meta = {subscriptions.SUBSCRIPTION_ID_META_KEY: request_id}
    async with broadcaster.watching(caller, build_topic(caller, list(uris))) as changes:
        acknowledgement = types.SubscriptionsAcknowledgedNotificationParams(notifications=wanted, _meta=meta)
        await context.session.send_notification(
            types.SubscriptionsAcknowledgedNotification(params=acknowledgement), request_id
        )
        async for changed in changes:
            for key in sorted(changed, reverse=True):
                event = _LISTS.get(key) or subscriptions.ResourceUpdated(key)
                if subscriptions.event_matches(wanted, uris, event):
                    notification = subscriptions.event_to_notification(event, meta)
                    await context.session.send_notification(notification, request_id)
    return types.SubscriptionsListenResult(_meta=meta)
