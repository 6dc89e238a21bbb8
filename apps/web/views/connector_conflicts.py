from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from apps.connector import actions, selectors
from apps.core.actor import Actor
from apps.publishing.selectors import standing_by_id
from apps.versioning.diff import compare
from apps.versioning.revisions import files_of
from apps.web.pages import go_to_outcome, page


@page("GET", "POST")
def conflict(request: HttpRequest, actor: Actor, conflict_id: UUID) -> HttpResponse:
    if request.method == "POST":
        resolution, digest = request.POST.get("resolution", ""), request.POST.get("digest", "")
        written = actions.resolve_conflict(actor=actor, conflict_id=conflict_id, resolution=resolution, digest=digest)
        if written:
            return go_to_outcome(request, written)
        messages.info(request, "Nothing was proposed, and your own copy on claude.ai stays as it is.")
        return redirect("claude_ai")
    found = selectors.get_conflict(actor, conflict_id)
    standing = standing_by_id(actor, found.skill_id)
    diffs = compare(files_of(standing.revision), files_of(found.incoming))
    return render(request, "web/connector/conflict.html", {"conflict": found, "standing": standing, "diffs": diffs})
