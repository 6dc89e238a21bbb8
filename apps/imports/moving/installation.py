"""All of it in one transaction. Nobody else ever meets the lowered policy, and a dry run is a real one, undone."""

from contextlib import suppress
from dataclasses import replace

from apps.accounts.actions import create_user
from apps.accounts.credentials import actor_for_user
from apps.accounts.models import User
from apps.accounts.selectors import get_user
from apps.core.actor import Actor
from apps.core.errors import Invalid
from apps.core.events import record, recorded
from apps.imports.moving.collections import Collections
from apps.imports.moving.feedback import FeedbackMover
from apps.imports.moving.original import Original, time_of
from apps.imports.moving.report import Report
from apps.imports.moving.skills import SkillMover
from apps.imports.moving.sources import move_sources
from skillnote.format.paths import is_skill_name

STAND_IN = "skillnote-import"
_NOT_CARRIED = {
    "settings": "settings, which an admin sets anew here",
    "agent_installs": "agent installs, since each machine signs in anew",
    "claude_ai_integrations": "claude.ai connections",
    "skill_usage_events": "OpenClaw's task summaries (their uses and outcomes are kept)",
}


class _Undo(Exception):
    pass


def move_installation(*, actor: Actor, original: Original, owner: str, visibility: str, dry_run: bool) -> Report:
    actor.require_site_admin()
    report = Report()
    with suppress(_Undo), recorded():
        mover = replace(actor_for_user(_owner(actor, owner, report)), via=actor.via, is_admin=True)
        collections = Collections(mover, original, visibility, report)
        # A slug that needs no repair keeps its name, even if another is repaired to the same.
        for row in sorted(
            original.rows("skills"), key=lambda row: (not is_skill_name(row["slug"]), time_of(row), row["slug"])
        ):
            SkillMover(mover, original, collections, report, row).move()
        collections.restore_policies()
        move_sources(mover, original, collections, report)
        FeedbackMover(mover, original, report).move()
        for table, what in _NOT_CARRIED.items():
            if count := sum(1 for _ in original.rows(table)):
                report.left_out.append(f"{what}: {count:,}")
        if +report.moved:
            record(mover, "site.moved_in", "the original SkillNote", moved=dict(+report.moved))
        if dry_run:
            raise _Undo
    return report


def _owner(actor: Actor, name: str, report: Report) -> User:
    """The original records no authors, so all of it becomes one user's."""
    active = User.objects.filter(is_active=True).order_by("pk")
    owner = (
        get_user(actor, name)
        if name
        else (active.filter(is_admin=True).first() or active.filter(username=STAND_IN, is_service=True).first())
    )
    if owner is None:
        report.changed.append(f"the site has no admin yet, so the service account {STAND_IN} owns what arrives")
        return create_user(actor=actor, username=STAND_IN, is_service=True)
    if not owner.is_active:
        raise Invalid(f"{owner.username} is deactivated, and cannot own what arrives.")
    return owner
