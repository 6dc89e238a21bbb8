"""The device pages, the Connect page with its setup commands, and the client's downloads.

The downloads need no sign-in, because a machine has no token until it has the client.
"""

import json
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from apps.access.selectors import get_collection, readable_collections, select_collections
from apps.accounts.actions import create_token
from apps.api.addresses import site_address
from apps.core.actor import Actor, Scope
from apps.core.errors import NotFound, Refusal
from apps.core.selectors import site_settings
from apps.devices import actions, bundle, selectors
from apps.packaging.feeds import Feed, get_feed, repository_names
from apps.packaging.layout import Names, json_marketplace_name
from apps.publishing.selectors import get_skill_status
from apps.web.pages import page, paginate, render_page

_TEXT = "text/plain; charset=utf-8"
TOKEN_PLACEHOLDER = "YOUR_TOKEN"


@page("GET")
def fleet(request: HttpRequest, actor: Actor) -> HttpResponse:
    words, holding = request.GET.get("q", ""), request.GET.get("holding", "")
    page_obj = paginate(request, selectors.devices_for(actor, words, holding))
    context = {
        "page": page_obj,
        "overviews": selectors.overviews(actor, list(page_obj), only_flagged=True),
        "words": words,
        "holding": holding,
        "filters": list(selectors.FILTERS),
        "sees_all": actor.administers_site,
    }
    return render_page(request, "devices/fleet.html", context, fragment="devices/fleet_rows.html")


@page("GET")
def device(request: HttpRequest, actor: Actor, device_id: UUID) -> HttpResponse:
    (overview,) = selectors.overviews(actor, [selectors.get_device(actor, device_id)])
    first = (selectors.WITHDRAWN, selectors.STALE)
    copies = sorted(overview.copies, key=lambda copy: (copy.state not in first, not copy.is_edited))
    page_obj = paginate(request, copies)
    return render(request, "devices/device.html", {"overview": overview, "device": overview.device, "page": page_obj})


@page("POST")
def forget(request: HttpRequest, actor: Actor, device_id: UUID) -> HttpResponse:
    actions.forget_device(actor=actor, device_id=device_id)
    messages.success(request, "The device is forgotten. If it syncs again, it is listed again.")
    return redirect("devices")


@page("GET")
def skill_devices(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    status = get_skill_status(actor, name)
    holders = selectors.devices_with_skill(actor, status)
    spread = selectors.device_counts_by_version(actor, status)
    context = {
        "skill_status": status,
        "spread": spread,
        "page": paginate(request, holders),
        "has_unnamed": sum(row.devices for row in spread) > len(holders),
        "sees_all": actor.administers_site,
    }
    return render(request, "devices/skill.html", context)


@require_safe
@never_cache
def zipapp(request: HttpRequest) -> HttpResponse:
    headers = {"Content-Disposition": 'attachment; filename="skillnote.pyz"', "X-Checksum-Sha256": bundle.checksum()}
    return HttpResponse(bundle.zipapp(), content_type="application/octet-stream", headers=headers)


@require_safe
@never_cache
def checksum(request: HttpRequest) -> HttpResponse:
    """Return the client's checksum in the format of `sha256sum --check`."""
    return HttpResponse(f"{bundle.checksum()}  skillnote.pyz\n", content_type=_TEXT)


@require_safe
@never_cache
def installer(request: HttpRequest, kind: str) -> HttpResponse:
    try:
        return HttpResponse(bundle.installer(kind, site_address(request)), content_type=_TEXT)
    except Refusal as refusal:
        return HttpResponse(refusal.message, content_type=_TEXT, status=refusal.status)


def client_commands(site: str, collection: str, names: Names, token: str) -> dict[str, str]:
    """Return the commands that connect each client to a collection. No argument needs shell quoting."""
    repository = f"{site}/git/{collection}.git"
    with_token, mcp = f"{site}/t/{token}", f"{site}/mcp?collections={collection}"
    marketplace, plugin, bearer = names.marketplace, names.plugin, f"Bearer {token}"
    claude_mcp = f'claude mcp add --transport http skillnote "{mcp}"'
    codex_mcp = f'codex mcp add skillnote --url "{mcp}"'
    server = {"url": mcp, "headers": {"Authorization": bearer}}
    feed = {"Name": marketplace, "Url": f"{site}/c/{collection}", "ApiKey": token, "Enabled": True}
    return {
        "install": f"curl -fsSL {site}/client/install.sh | sh",
        "install_on_windows": f"irm {site}/client/install.ps1 | iex",
        "start": f"skillnote login {site}\nskillnote init --collection={collection}",
        "git_credential": _git_credential_commands(repository, token),
        "claude_plugin": f"claude plugin marketplace add {repository}\nclaude plugin install {plugin}@{marketplace}",
        "claude_update": f"claude plugin marketplace update {marketplace}\nclaude plugin update {plugin}@{marketplace}",
        "claude_single": f"claude plugin marketplace add {with_token}/marketplace/{collection}.json",
        "claude_single_install": f"claude plugin install SKILL@{json_marketplace_name(collection)}",
        "claude_mcp": f"{claude_mcp}\nclaude mcp login skillnote",
        "claude_mcp_with_token": f'{claude_mcp} --header "Authorization: {bearer}"',
        "codex_plugin": f"codex plugin marketplace add {repository}\ncodex plugin add {plugin}@{marketplace}",
        "codex_update": f"codex plugin marketplace upgrade {marketplace}",
        "codex_mcp": codex_mcp,
        "codex_mcp_with_token": f"export SKILLNOTE_TOKEN={token}\n{codex_mcp} --bearer-token-env-var SKILLNOTE_TOKEN",
        "mcp": mcp,
        "mcp_with_token": json.dumps({"mcpServers": {"skillnote": server}}, indent=2),
        "skills_add": f"npx skills add {repository}",
        "skills_update": "npx skills update",
        "netclaw": json.dumps({"SkillFeeds": {"Feeds": [feed]}}, indent=2),
        "clone": f"git clone {repository}",
        "clone_update": "git fetch && git reset --hard origin/main",
    }


def _git_credential_commands(repository: str, token: str) -> str:
    """Return commands that store the token in git's credential store, for this repository's path only.

    The token stays out of the URL because tools copy that into files that get committed. It reads only one collection,
    so it is not stored for the whole host.
    """
    with_token = repository.replace("://", f"://token:{token}@", 1)
    return (
        f'git config --global "credential.{repository}.helper" store\n'
        f'git config --global "credential.{repository}.useHttpPath" true\n'
        f'echo "url={with_token}" | git credential approve'
    )


@page("GET", "POST")
def connect(request: HttpRequest, actor: Actor) -> HttpResponse:
    """Show the setup commands. A POST creates a token for the collection, which only that response shows."""
    names = list(readable_collections(actor).values_list("name", flat=True))
    chosen = request.POST.get("collection") or request.GET.get("collection") or _default_collection(actor, names)
    context: dict[str, Any] = {"names": names, "delivers": site_settings(actor).deliver_to_agents}
    refusal = None
    if chosen and request.method != "POST":
        try:
            get_collection(actor, chosen)
        except NotFound as missing:
            missing.field = "collection"
            refusal, chosen = missing, _default_collection(actor, names)
    if chosen:
        feed = get_feed(actor, chosen)
        token = _create_read_token(feed) if request.method == "POST" else ""
        commands = client_commands(site_address(request), feed.name, repository_names(feed), token or TOKEN_PLACEHOLDER)
        context |= {"feed": feed, "count": feed.served().count(), "token": token, "commands": commands}
    return render_page(request, "devices/connect.html", context, refusal)


def _default_collection(actor: Actor, readable: list[str]) -> str:
    return min(select_collections(actor).names_by_id.values() or readable, default="")


def _create_read_token(feed: Feed) -> str:
    """Create a token that can only read this collection, since it will be pasted into URLs and settings files."""
    _, secret = create_token(
        actor=feed.actor,
        username=feed.actor.name,
        scopes=[Scope.READ],
        name=f"Connect: {feed.name}"[:100],
        collection_ids=[feed.collection_id],
    )
    return secret
