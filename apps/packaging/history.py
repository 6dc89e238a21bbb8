"""Stores a collection's git history and serves it through dulwich.

The history is linear, and restarts when it holds something that readers may no longer have. A fetch adds a commit if
the delivered skills have changed. That only reflects earlier events, so it records no event of its own.
"""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from django.db import IntegrityError, transaction
from django.db.models import Max
from dulwich import objects
from dulwich.object_store import MemoryObjectStore
from dulwich.objects import Blob, ObjectID, RawObjectID, ShaFile
from dulwich.pack import UnpackedObject
from dulwich.refs import HEADREF, Ref
from dulwich.repo import MemoryRepo

from apps.packaging import layout
from apps.packaging.models import Commit, Packing
from apps.packaging.packings import add_git_trees, get_or_create_packings, read_ahead
from apps.publishing.models import Version, Withdrawal
from apps.versioning.storage import FileRow, file_rows
from skillnote.format.tree import File

# A whole clone builds a tree for each commit, so history also restarts at this length.
MAX_COMMITS = 500
_AUTHOR = f"{layout.OWNER} <{layout.OWNER_EMAIL}>".encode()


class FeedEntry(NamedTuple):
    """A live skill or plugin, with all that the feeds say of it."""

    name: str
    description: str
    version: int
    digest: str
    home_id: int
    zip_sha256: str
    git_tree: str
    is_plugin: bool


class CommittedSkill(NamedTuple):
    name: str
    digest: str
    version: int
    is_plugin: bool = False


@dataclass(frozen=True)
class History:
    commits: tuple[Commit, ...]  # Oldest first.

    @cached_property
    def git_commits(self) -> list[objects.Commit]:
        return [objects.Commit.from_string(commit.raw.encode()) for commit in self.commits]

    def skills(self, commits: int) -> Iterator[tuple[str, CommittedSkill]]:
        """Yield (skill id, content) from the first `commits` commits, oldest first, so later content comes last."""
        for commit in self.commits[:commits]:
            for skill_id, skill in commit.skills.items():
                yield skill_id, CommittedSkill(*skill)


def stored_history(collection_id: int, known: History) -> History:
    """Return `known` if it is still the history. Otherwise load only the commits that it lacks."""
    stored = Commit.objects.filter(collection_id=collection_id).order_by("number")
    kept: tuple[Commit, ...] = ()
    # A commit's text names its parent, so the last one vouches for all of them, also after a restore.
    if known.commits and stored.filter(number=(last := known.commits[-1]).number, raw=last.raw).exists():
        kept, stored = known.commits, stored.filter(number__gt=last.number)
    commits = (*kept, *stored)
    if kept and len(commits) == len(kept):
        return known
    start = max((index for index, commit in enumerate(commits) if not commit.has_parent), default=0)
    return History(commits[start:])


def repository_names(collection_id: int, collection_name: str, plugins: Iterable[str]) -> layout.Names:
    """Return the names in the first commit. Agents know a plugin by them, so renaming the collection keeps them."""
    first = Commit.objects.filter(collection_id=collection_id).values_list("files", flat=True).first()
    return layout.names_in(first) if first else layout.new_names(collection_name, set(plugins))


def update_history(
    collection_id: int, collection_name: str, history: History, live: Mapping[str, FeedEntry]
) -> History | None:
    """Add a commit if the last one differs from `live`. Return the history, or None if another process was quicker."""
    before: dict[str, Sequence[Any]] = {}
    former: list[tuple[str, CommittedSkill]] = []
    for commit in history.commits:
        before.update(commit.skills)
        former += [
            (pk, CommittedSkill(*skill))
            for pk, skill in commit.skills.items()
            if pk not in live or live[pk].digest != skill[1]
        ]
    changed = [pk for pk, skill in live.items() if pk not in before or before[pk][1] != skill.digest]
    can_extend = bool(history.commits) and not _holds_what_was_taken_back(collection_id, former, live)
    if can_extend and not changed:
        return history
    earlier = history if can_extend and len(history.commits) < MAX_COMMITS else History(())
    added = changed if earlier.commits else live
    names = repository_names(collection_id, collection_name, {item.name for item in live.values() if item.is_plugin})
    commit = Commit(
        collection_id=collection_id,
        number=history.commits[-1].number + 1 if history.commits else 1,
        has_parent=bool(earlier.commits),
        plugin=names.plugin,
        skills={
            pk: CommittedSkill(live[pk].name, live[pk].digest, live[pk].version, live[pk].is_plugin) for pk in added
        },
    )
    _build_commit(commit, names, live, earlier)
    try:
        with transaction.atomic():
            commit.save()
            if not commit.has_parent:
                Commit.objects.filter(collection_id=collection_id, number__lt=commit.number).delete()
    except IntegrityError:
        return None
    return History((*earlier.commits, commit))


def _holds_what_was_taken_back(
    collection_id: int, former: list[tuple[str, CommittedSkill]], live: Mapping[str, FeedEntry]
) -> bool:
    """`former` is the content in the history that is no longer live."""
    # This covers a skill that has left, and the past of a linked one: a link shares only what is live.
    if any(pk not in live or live[pk].home_id != collection_id for pk, _ in former):
        return True
    if Withdrawal.objects.filter(revision_id__in={skill.digest for _, skill in former}).exists():
        return True
    rollbacks = Version.objects.filter(skill_id__in={pk for pk, _ in former}).exclude(rolled_back_to=None)
    last_rollback = {str(pk): number for pk, number in rollbacks.values_list("skill_id").annotate(Max("number"))}
    return any(last_rollback.get(pk, 0) > skill.version for pk, skill in former)


def _build_commit(commit: Commit, names: layout.Names, live: Mapping[str, FeedEntry], earlier: History) -> None:
    skills = layout.folder_tree({item.name: item.git_tree for item in live.values() if not item.is_plugin})
    whole = [item for item in live.values() if item.is_plugin]
    plugins = layout.folder_tree({item.name: item.git_tree for item in whole})
    versions = {item.name: layout.plugin_version(item.version, item.digest) for item in whole}
    commit.files = layout.manifest_files(names, layout.plugin_version(commit.number, skills.id.decode()), versions)
    parents = [objects.Commit.from_string(parent.raw.encode()) for parent in earlier.commits[-1:]]

    built = objects.Commit()
    built.tree = layout.add_root(MemoryObjectStore(), commit.files, skills, plugins)
    built.parents = [parent.id for parent in parents]
    built.author = built.committer = _AUTHOR
    # Hosts' clocks differ, and a fetch looks for common commits by their times.
    built.author_time = built.commit_time = max([int(time.time()), *(parent.commit_time for parent in parents)])
    built.author_timezone = built.commit_timezone = 0
    built.message = _commit_message(commit).encode()
    commit.raw = built.as_raw_string().decode()


def _commit_message(commit: Commit) -> str:
    if not commit.has_parent:
        return "Deliver the skills that are live\n"
    lines = [f"{skill.name}, version {skill.version}" for skill in sorted(commit.skills.values())]
    return f"Deliver {lines[0]}\n" if len(lines) == 1 else "\n".join([f"Deliver {len(lines)} skills", "", *lines, ""])


class _Chunks(list[bytes]):
    """dulwich insists on a list of a blob's chunks, but only ever iterates over it. This one reads as it goes."""

    def __init__(self, file: File) -> None:
        self._file = file

    def __iter__(self) -> Iterator[bytes]:
        return self._file.chunks()

    def __bool__(self) -> bool:
        return True


class HistoryStore(MemoryObjectStore):
    """Builds a commit's trees when they are first asked for, and reads the skills' files from the database."""

    def __init__(self, history: History) -> None:
        super().__init__()
        self._history = history
        self._commit_ids = {commit.id for commit in history.git_commits}
        self._unbuilt = {commit.tree: index for index, commit in enumerate(history.git_commits)}
        self._packings: dict[str, Packing] = {}
        self._rows: dict[ObjectID, FileRow] = {}
        self._expected_files: Iterator[File] = iter(())
        self.add_objects((commit, None) for commit in history.git_commits)

    def __contains__(self, object_id: object) -> bool:
        """This decides what a client and the server have in common, which only a commit can be."""
        return object_id in self._commit_ids

    def __getitem__(self, name: ObjectID | RawObjectID) -> ShaFile:
        object_id = ObjectID(name if len(name) == self.object_format.hex_length else name.hex().encode())
        if object_id in self._unbuilt:
            self._build(self._unbuilt.pop(object_id))
        if row := self._rows.get(object_id):
            file = next(self._expected_files, None)
            if file is None or file.sha256 != row.sha256:
                file = next(read_ahead([row]))
            return Blob.from_raw_chunks(Blob.type_num, _Chunks(file), object_id)
        return super().__getitem__(object_id)

    def expect(self, object_ids: Sequence[ObjectID]) -> None:
        """Announce the order in which objects will be read, so that one query can load many files."""
        rows = [self._rows[object_id] for object_id in object_ids if object_id in self._rows]
        self._expected_files = read_ahead(rows)

    def iter_unpacked_subset(self, *arguments: Any, **options: Any) -> Iterator[UnpackedObject]:
        """dulwich looks here for deltas to reuse. There are none, and looking would read every file twice."""
        return iter(())

    def _build(self, index: int) -> None:
        skills = dict(self._history.skills(index + 1)).values()
        new = get_or_create_packings(skill.digest for skill in skills if skill.digest not in self._packings)
        self._packings.update(new)
        for digest, rows in file_rows(list(new)).items():
            git_blobs = new[digest].git_blobs
            add_git_trees(self, rows, git_blobs)
            self._rows.update({git_blobs[row.sha256].encode(): row for row in rows})
        trees = [(skill.name, self._packings[skill.digest].git_tree, skill.is_plugin) for skill in skills]
        layout.add_root(
            self,
            self._history.commits[index].files,
            skills=layout.folder_tree({name: tree for name, tree, is_plugin in trees if not is_plugin}),
            plugins=layout.folder_tree({name: tree for name, tree, is_plugin in trees if is_plugin}),
        )


class Repository(MemoryRepo):
    """A repository for a single request. It has no objects other than those of the history."""

    object_store: HistoryStore

    def __init__(self, history: History) -> None:
        super().__init__()
        self.object_store = HistoryStore(history)
        self._commit_ids = [commit.id for commit in history.git_commits]
        branch = Ref(f"refs/heads/{layout.BRANCH}".encode())
        self.refs[branch] = self._commit_ids[-1]
        self.refs.set_symbolic_ref(HEADREF, branch)

    def allow_earlier_commits(self) -> None:
        """dulwich serves only what a ref names, and the branch may move between a client's two requests."""
        for commit_id in self._commit_ids:
            self.refs[Ref(b"refs/earlier/" + commit_id)] = commit_id

    def find_missing_objects(self, *arguments: Any, **options: Any) -> Any:
        found = super().find_missing_objects(*arguments, **options)
        missing = list(found or ())
        self.object_store.expect([object_id for object_id, _ in missing])
        return None if found is None else missing
