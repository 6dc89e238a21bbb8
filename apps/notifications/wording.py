"""The text of a notice, which is the same in the bell, the API and mail."""

from dataclasses import dataclass

from django.urls import reverse
from django.utils.text import Truncator

from apps.notifications.audience import ACCESS_AUDIENCES, audience_of
from apps.notifications.models import Notice
from apps.notifications.selectors import NoticeGroup
from apps.publishing.events import SKILL_WITHDRAWN
from skillnote.format.errors import reveal_hidden

Kind = Notice.Kind

# Each kind has a title for one notice, and a title for a group.
_TITLES: dict[str, tuple[str, str]] = {
    Kind.REVIEW: ("Your review is needed on {}", "Your review is needed on {} changes"),
    Kind.BLOCKED: ("A change to {} is blocked", "{} changes are blocked"),
    Kind.COMMENTED: ("New comment on the change to {}", "{} new comments"),
    Kind.CHANGES_REQUESTED: ("Changes were requested on {}", "{} requests for changes"),
    Kind.APPROVED: ("Your change to {} was approved", "{} of your changes were approved"),
    Kind.REJECTED: ("Your change to {} was rejected", "{} of your changes were rejected"),
    Kind.CLOSED: ("Your change to {} was closed", "{} of your changes were closed"),
    Kind.WITHDRAWN: ("{} was withdrawn", "{} skills or versions were withdrawn"),
    Kind.REGRESSED: ("{} is rated worse than before", "{} versions are rated worse than before"),
    Kind.PILOT_STOPPED: ("The pilot of {} was stopped", "{} pilots were stopped"),
    Kind.SOURCE_FAILED: ("{} could not be checked for updates", "{} checks for updates failed"),
    Kind.HANDOVER: ("What {} owned needs a new owner", "What {} accounts or groups owned needs a new owner"),
}


@dataclass(frozen=True)
class NoticeText:
    notice: Notice
    subject: str
    title: str
    detail: str
    path: str


@dataclass(frozen=True)
class NoticeGroupText:
    title: str
    items: list[NoticeText]
    count: int
    unshown: int

    @property
    def newest(self) -> Notice:
        return self.items[0].notice


def describe_notice(notice: Notice) -> NoticeText:
    event = notice.event
    subject = one_line(notice.skill.name if notice.skill else event.subject)
    is_one_version = notice.kind == Kind.WITHDRAWN and event.kind != SKILL_WITHDRAWN.kind
    title = _TITLES[notice.kind][0].format(f"A version of {subject}" if is_one_version else subject)
    return NoticeText(notice, subject, title, one_line(_detail(notice)), _path(notice))


def describe_group(group: NoticeGroup) -> NoticeGroupText:
    items = [describe_notice(notice) for notice in group.newest]
    title = items[0].title if group.count == 1 else _TITLES[group.newest[0].kind][1].format(f"{group.count:,}")
    return NoticeGroupText(title, items, group.count, group.unshown)


def _detail(notice: Notice) -> str:
    """Return the second line. It quotes no comment or skill: either may hold a secret, and mail cannot be purged."""
    is_through_link = notice.kind == Kind.WITHDRAWN and notice.collection_id != notice.event.collection_id
    data = {} if is_through_link else notice.event.data
    if notice.kind == Kind.REVIEW and audience_of(notice.event.kind) in ACCESS_AUDIENCES:
        return "The policy or the reviewers changed while it waited."
    if notice.kind == Kind.REGRESSED and data.get("version"):
        return f"Since version {data['version']}."
    return str(data.get("reason") or data.get("error") or "")


def _path(notice: Notice) -> str:
    if notice.kind == Kind.HANDOVER:
        return reverse("handover")
    if notice.skill and notice.kind == Kind.PILOT_STOPPED:
        return reverse("skill", args=[notice.skill.name])
    if notice.change_id:
        return reverse("change", args=[notice.change_id])
    if notice.skill and notice.collection and notice.kind == Kind.WITHDRAWN:
        if notice.edits_skill:
            return reverse("skill", args=[notice.skill.name])
        return reverse("collection", args=[notice.collection.name])  # To a reader, a withdrawn skill has no page.
    return reverse("attention" if notice.kind == Kind.REGRESSED else "imports")


def one_line(text: str) -> str:
    return reveal_hidden(Truncator(" ".join(text.split())).chars(300))
