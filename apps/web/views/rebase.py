"""Rebasing a change. A conflict comes back as a form, which is posted here again."""

from dataclasses import dataclass
from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from apps.authoring import actions
from apps.authoring.discussion import rebase_sides
from apps.authoring.edits import FileEdit
from apps.authoring.gate import Gate
from apps.authoring.selectors import get_change
from apps.core.actor import Actor
from apps.core.errors import Conflict, Invalid
from apps.versioning.lines import text_of
from apps.versioning.merge import CONFLICT_MARK
from apps.web.forms import as_saved
from apps.web.pages import go_to_outcome, page, render_page
from skillnote.format.tree import File


@dataclass(frozen=True)
class Clash:
    """A file that both sides changed. Without `text`, marks cannot show the conflict, and one side is kept whole."""

    path: str
    text: str | None
    keep: str
    proposed: File | None
    latest: File | None

    def resolution(self) -> FileEdit | None:
        if self.text is None:
            file = self.latest if self.keep == "latest" else self.proposed
            return FileEdit(file, file.executable) if file else None
        if "\x00" in self.path + self.text:
            raise Invalid("The text holds a NUL byte.")
        original = (self.proposed and text_of(self.proposed)) or ""
        return FileEdit(File.from_bytes(self.path, as_saved(self.text, original)))


@page("POST")
def rebase(request: HttpRequest, actor: Actor, change_id: UUID) -> HttpResponse:
    gate, sent = get_change(actor, change_id), request.POST
    texts = dict(zip(sent.getlist("path"), sent.getlist("text"), strict=False))
    kept = dict(zip(sent.getlist("whole_path"), sent.getlist("keep"), strict=False))
    clashes = _clashes(actor, gate, {**texts, **dict.fromkeys(kept)}, kept)
    seen = {"latest": str(gate.standing.number), "digest": gate.change.revision_id}
    try:
        if clashes and any(sent.get(name, value) != value for name, value in seen.items()):
            raise Conflict(
                "The change or the skill moved on while you resolved this. Copy your text, and rebase again."
            )
        resolutions = {clash.path: clash.resolution() for clash in clashes}
        return go_to_outcome(request, actions.rebase_change(actor=actor, change_id=change_id, resolutions=resolutions))
    except (Conflict, Invalid) as refusal:
        found = refusal.details.get("conflicts", {})
        marked = {path: text if text and CONFLICT_MARK in text else None for path, text in found.items()}
        clashes += _clashes(actor, gate, marked, {})
        if not clashes:
            messages.error(request, refusal.message)
            return redirect("change", change_id)
        seen = {name: sent.get(name, value) for name, value in seen.items()}
        context = {"change": gate.change, "clashes": clashes, **seen}
        return render_page(request, "web/review/resolve.html", context, refusal)


def _clashes(actor: Actor, gate: Gate, texts: dict[str, str | None], kept: dict[str, str]) -> list[Clash]:
    proposed, latest = rebase_sides(actor, gate) if texts else ({}, {})
    return [Clash(path, text, kept.get(path, ""), proposed.get(path), latest.get(path)) for path, text in texts.items()]
