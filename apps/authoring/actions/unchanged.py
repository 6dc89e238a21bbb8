"""The first step of a push: from digests alone, the results for the folders whose push would write nothing.

A digest is matched only against what the target collection has live, what was taken back there, and the sender's own
waiting changes. So knowing one reveals nothing that an editor there could not read, and proposes nothing.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from uuid import UUID

from django.conf import settings

from apps.access.models import Collection
from apps.authoring.actions.advance import STAYS_WITHDRAWN, waiting_reasons
from apps.authoring.actions.push import COMES_BACK, SkillPushResult, get_push_target
from apps.authoring.edits import Candidate
from apps.authoring.gate import Gate
from apps.authoring.mirroring import own_waiting_pushes, taken_back_content
from apps.authoring.models import Change, RepairedFolder
from apps.authoring.outcomes import ALREADY_WAITING, Outcome
from apps.authoring.selectors import build_gates, with_related_rows
from apps.authoring.uploads import file_effects, is_edited_since_upload
from apps.core.actor import Actor
from apps.publishing.status import STATUS_RELATIONS, SkillStatus, State, is_withdrawn
from apps.versioning.models import Revision
from apps.versioning.storage import revision_files
from skillnote.format.errors import FormatError, Message
from skillnote.format.find import FoundSkill
from skillnote.format.skill import Kind, load_found


@dataclass(frozen=True)
class FolderDigest:
    path: str
    name: str  # The folder's name or, for a skill that has no folder, its file's name without the suffix.
    digest: str
    is_folder: bool = True
    is_plugin: bool = False


@dataclass(frozen=True)
class _Known:
    """Content that its skill can be pushed with to no effect."""

    status: SkillStatus
    revision: Revision
    gate: Gate | None = None  # The waiting change that has it.
    message: str = ""  # Why no agent receives it.


def find_unchanged(
    *, actor: Actor, collection_name: str, folders: Sequence[FolderDigest]
) -> list[SkillPushResult | None]:
    """Return for each folder the result of pushing it, or None if its content must be sent to learn that."""
    home = get_push_target(actor, collection_name)
    known = _known_content(actor, home)
    repairs = {(row.digest, row.folder_name): row for row in RepairedFolder.objects.filter(skill__home=home)}
    first_by_name: dict[str, SkillPushResult] = {}
    results: list[SkillPushResult | None] = []
    for folder in folders:
        repair = repairs.get((folder.digest, folder.name))
        content, result = known.get(repair.revision_id if repair else folder.digest), None
        if content and folder.is_plugin and not content.revision.is_plugin:
            content = None  # The push will say why these files cannot become a plugin.
        if content and (first := first_by_name.get(content.revision.name)):
            if first.digest == content.revision.digest:
                result = _unchanged(folder, content, [f"identical to {first.path}"])
        elif content:
            with suppress(FormatError):  # The limits have been lowered since, which the push will say.
                result = first_by_name[content.revision.name] = _result(actor, folder, content, repair)
        results.append(result)
    return results


def _known_content(actor: Actor, home: Collection) -> dict[str, _Known]:
    """Return the content by digest. A push may update or close a waiting change, so that change alone is known."""
    pushes = own_waiting_pushes(actor).filter(skill__home=home)
    gates: dict[UUID, list[Gate]] = {}
    for gate in build_gates(list(with_related_rows(pushes))):
        gates.setdefault(gate.change.skill_id, []).append(gate)
    only_pushes = (gate for gate, *others in gates.values() if not others and _is_as_pushed(gate))
    known = [_Known(gate.skill_status, gate.change.revision, gate) for gate in only_pushes]
    for skill in home.skills.filter(publication__isnull=False).select_related(*STATUS_RELATIONS):
        if skill.pk in gates:
            continue
        status = SkillStatus(skill)
        known += [_Known(status, revision, message=text) for revision, text in taken_back_content(status).items()]
        if status.revision and not is_withdrawn(status.revision) and status.state is not State.ARCHIVED:
            known.append(_Known(status, status.revision, message=STAYS_WITHDRAWN if status.is_taken_back else ""))
    # After a rename, a push under the old name is refused.
    return {item.revision.digest: item for item in known if item.revision.name == item.status.skill.name}


def _is_as_pushed(gate: Gate) -> bool:
    change = gate.change
    is_current = change.base_version == gate.skill_status.number and not is_withdrawn(change.revision)
    return change.kind == Change.Kind.CONTENT and is_current and not is_edited_since_upload(change)


def _result(actor: Actor, folder: FolderDigest, content: _Known, repair: RepairedFolder | None) -> SkillPushResult:
    if content.gate:
        return _still_waiting(actor, folder, content, content.gate)
    if content.message:
        return replace(_unchanged(folder, content, []), effects=[content.message])
    files = tuple(revision_files(content.revision))
    found = FoundSkill(folder.path, files, folder.name if folder.is_folder else "")
    loaded = load_found(replace(found, is_plugin=content.revision.is_plugin), settings.LIMITS)
    if repair:
        loaded = replace(loaded, messages=tuple(Message(**message) for message in repair.messages))
    return _unchanged(folder, content, Candidate(loaded).messages)


def _unchanged(folder: FolderDigest, content: _Known, messages: list[str]) -> SkillPushResult:
    name, digest, kind = content.revision.name, content.revision.digest, Kind(content.revision.kind)
    return SkillPushResult(folder.path, Outcome.UNCHANGED, messages, name, digest, kind=kind)


def _still_waiting(actor: Actor, folder: FolderDigest, content: _Known, gate: Gate) -> SkillPushResult:
    change, status = gate.change, gate.skill_status
    shows_text = status.shows_text(actor, change.base_revision)
    messages = [*change.messages, ALREADY_WAITING, *gate.verdict.messages] if shows_text else []
    is_approved = len(gate.approvers()) >= gate.policy.required_approvals and not gate.requirement_was_lifted
    files = file_effects(change)
    comes_back = status.state is State.ARCHIVED and not gate.undone_archiver
    result = _unchanged(folder, content, [*messages, *waiting_reasons(gate, is_approved)])
    effects = [*files.warnings, *([COMES_BACK] if comes_back else [])]
    return replace(result, outcome=Outcome.of_waiting(change), change=change, files=files, effects=effects)
