"""Finds the versions that a proposal would undo because its author did not know of them.

A pushed folder does not say which version it started from, so that is inferred from its lines. A folder that has seen a
version keeps most of what that version changed. An outdated folder still has the lines from before it, whatever else
was edited since.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

from apps.authoring.models import Participant
from apps.publishing.models import Pilot, Version
from apps.publishing.pilots.selectors import stopped_filter
from apps.publishing.status import SkillStatus, is_withdrawn
from apps.versioning.diff import by_path, compare, read_text
from apps.versioning.storage import revision_files
from skillnote.format.limits import MIB
from skillnote.format.skill import SkillContent
from skillnote.format.tree import File

# These limit the work, which runs under the skill's lock. Beyond them, older versions are recognised only by their
# digest, and further text only by its hash.
MAX_VERSIONS = 50
MAX_TEXT_BYTES = 8 * MIB
MAX_LINES = 100_000
MAX_FILES = 100_000  # Summed over all the versions that are compared.

# A file's hash or mode, one of its lines, or two consecutive lines, so that their order counts too.
Feature = tuple[str, ...]


def undone_versions(
    status: SkillStatus, content: SkillContent, user_id: int, seen_version: int, suspected: Collection[int] = ()
) -> list[int]:
    """Return the rollbacks and other people's versions after `seen_version` that `content` would undo.

    The `suspected` versions are always examined, because a rebase adds later versions to a change but not these.
    """
    first = min([max(seen_version, 1) + 1, *suspected])
    if first > status.number:
        return []
    numbered = status.skill.versions.order_by("-number")
    if status.last_pilot:  # A stopped pilot is a side branch, on which no later version was built.
        numbered = numbered.exclude(stopped_filter())
    same_number = numbered.filter(revision_id=content.digest).values_list("number", flat=True).first()
    start = max(first, (same_number + 1) if same_number else status.number - MAX_VERSIONS + 1)
    previous_number = start - 1
    if status.last_pilot:
        previous_number = numbered.filter(number__lt=start).values_list("number", flat=True).first() or 0
    versions = list(numbered.filter(number__gte=previous_number).select_related("revision__withdrawal"))
    protected = {number for number in _protected_versions(versions[:-1], user_id) if number > seen_version}
    protected.update(suspected)
    # Even its author may have read the live text, which lacks the pilot's edits. A repository has seen its own merges.
    if status.skill.home.managed_by_id is None:
        unseen = max(seen_version, status.published_number)
        protected.update(version.number for version in versions if version.number > unseen)
    if same_number:
        return sorted(number for number in protected if number > same_number)
    if not protected:
        return []
    comparison = _Comparison(by_path(content.files), by_path(revision_files(status.revision)))
    undone, has_seen_later = [], False
    for version, previous in pairwise(versions):
        if version.number < min(protected) or comparison.files_left < 0:
            break
        if has_seen_later and version.number not in suspected:
            continue
        score = comparison.score(version, previous, is_rollback=bool(version.rolled_back_to))
        has_seen_later |= score > 0
        if score < 0 and version.number in protected:
            undone.append(version.number)
    return sorted(undone)


def revived_pilots(status: SkillStatus, content: SkillContent) -> list[int]:
    """Return the stopped pilots whose edits `content` would bring back, as a copy from a member's machine does."""
    if status.last_pilot is None:
        return []
    stopped = Pilot.objects.filter(stopped_filter("version"), version__skill=status.skill)
    recent = stopped.filter(version__number__gt=status.number - MAX_VERSIONS).order_by("-version__number")
    comparison = _Comparison(by_path(content.files), by_path(revision_files(status.revision)))
    revived = []
    for pilot in recent.select_related("version__revision", "baseline__revision")[:MAX_VERSIONS]:
        # For the members, the stop was a rollback to the baseline.
        if comparison.files_left >= 0 and comparison.score(pilot.baseline, pilot.version, is_rollback=True) < 0:
            revived.append(pilot.version.number)
    return sorted(revived)


def _protected_versions(versions: Sequence[Version], user_id: int) -> set[int]:
    """Return the versions that need an approval to undo. One's own work and withdrawn content need none."""
    served = [version for version in versions if not is_withdrawn(version.revision)]
    others = Participant.objects.filter(contributed=True).exclude(user_id=user_id)
    shared = set(others.filter(change__in=[item.change_id for item in served]).values_list("change_id", flat=True))
    return {
        item.number for item in served if item.rolled_back_to or item.author_id != user_id or item.change_id in shared
    }


@dataclass
class _Comparison:
    proposed: dict[str, File]
    latest: dict[str, File]
    bytes_left: int = MAX_TEXT_BYTES
    lines_left: int = MAX_LINES
    files_left: int = MAX_FILES

    def score(self, version: Version, previous: Version, is_rollback: bool) -> int:
        """Return how much more the proposal keeps than it reverts, of what `version` changed and is still live."""
        score = 0
        self.files_left -= version.revision.file_count + previous.revision.file_count
        for diff in compare(revision_files(previous.revision), revision_files(version.revision)):
            before, after, latest, proposed = self._features(
                diff.old, diff.new, self.latest.get(diff.path), self.proposed.get(diff.path)
            )
            added, removed = (after - before) & latest, (before - after) - latest
            returning = removed & proposed
            # Nobody can tell which of the lines that a rollback took away was the bad one.
            if is_rollback and any(kind == "content" for kind, *_ in returning):
                return -1
            score += len(added & proposed) + len(removed - proposed) - len(added - proposed) - len(returning)
        return score

    def _features(self, *files: File | None) -> list[set[Feature]]:
        texts = self._texts({file.sha256: file for file in files if file})
        return [_file_features(file, texts.get(file.sha256)) if file else set() for file in files]

    def _texts(self, files: dict[str, File]) -> dict[str, str | None]:
        """Return the texts by hash, or none at all if they exceed the budget, so that all sides are compared alike."""
        size = sum(file.size for file in files.values())
        if size > self.bytes_left:
            return {}
        self.bytes_left -= size
        texts = {sha256: read_text(file) for sha256, file in files.items()}
        lines = sum(text.count("\n") for text in texts.values() if text)
        if lines > self.lines_left:
            return {}
        self.lines_left -= lines
        return texts


def _file_features(file: File, text: str | None) -> set[Feature]:
    mode: Feature = ("content", "an executable") if file.executable else ("plain file",)
    if text is None:
        return {mode, ("content", file.sha256)}
    lines = [line for line in map(str.rstrip, text.split("\n")) if line]
    return {mode, *(("content", line) for line in lines), *(("order", *pair) for pair in pairwise(["", *lines, ""]))}
