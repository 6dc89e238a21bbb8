"""What differs when pushes mirror a repository, which sends every skill again at each merge."""

from django.db.models import QuerySet

from apps.authoring.gate import PUSH
from apps.authoring.models import Change
from apps.core.actor import Actor
from apps.publishing.status import SkillStatus, State, is_withdrawn
from apps.versioning.models import Revision


def own_waiting_pushes(actor: Actor) -> QuerySet[Change]:
    """Return the waiting changes that the actor's pushes opened, including those that a prune opened."""
    return Change.objects.filter(state__in=Change.WAITING, origin=PUSH, author_id=actor.require_user())


def taken_back_content(status: SkillStatus) -> dict[Revision, str]:
    """Return the content that git may still have although a reviewer took it back, with what to tell the pusher.

    In a managed collection a push of it changes nothing. To propose it would ask reviewers at each merge to undo
    their own decision, and to refuse it would fail every later push.
    """
    latest = status.latest
    if status.skill.home.managed_by_id is None or latest is None:
        return {}
    advice = "so it is not proposed again; fix or revert it in the repository"
    messages = {}
    if is_withdrawn(latest.revision):
        messages[latest.revision] = f"this content is version {latest.number}, which was withdrawn, {advice}"
    if (pilot := status.last_pilot) and pilot.version.number > latest.number:
        stopped = pilot.version
        messages[stopped.revision] = f"this content is version {stopped.number}, whose pilot was stopped, {advice}"
    elif latest.rolled_back_to and status.state is not State.ARCHIVED:
        pushed = status.skill.versions.filter(rolled_back_to=None).select_related("revision").latest("number")
        if pushed.revision != latest.revision:
            messages[pushed.revision] = f"this content is version {pushed.number}, which was rolled back, {advice}"
    return messages
