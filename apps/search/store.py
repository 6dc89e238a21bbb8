"""This host's index of the live skills, in the data folder. It follows the event log, and may be deleted at any time.

The host's processes share it. Whichever finds it behind brings it up to date, under a lock on a file.
"""

import fcntl
import json
import logging
import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar
from uuid import UUID

from django.conf import settings
from django.db.models import QuerySet
from tantivy import Document, Index, Searcher

from apps.core.actor import OPERATOR
from apps.core.buffers import buffered
from apps.core.errors import Unavailable
from apps.core.events import events_after
from apps.core.models import Event
from apps.core.selectors import Position, position
from apps.publishing.models import Link, Publication
from apps.publishing.selectors import deliverable
from apps.search.documents import FORMAT, WRITER_BYTES, SkillText, document, open_index
from apps.versioning.revisions import bodies_of

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

_PURGE = "file.purged"
_CHANGES_TO_WHAT_IS_LIVE = r"^(skill|revision)\."
_BATCH = 200


@dataclass(frozen=True)
class _State:
    format: int
    epoch: str
    last_event: int
    last_event_at: str  # A database file that was copied back keeps its epoch, and may reach the same number again.
    folder: str
    files: dict[str, list[int]]

    @property
    def path(self) -> Path:
        return Path(settings.SEARCH_DIR, self.folder)

    def is_intact(self) -> bool:
        """Asked before every search: the files are mapped into memory, so reading a cut one would kill the process."""
        try:
            return _files_in(self.path) == self.files
        except OSError:
            return False


@dataclass(frozen=True)
class _Opened:
    state: _State
    index: Index
    searcher: Searcher


_opened: _Opened | None = None
_thread_lock = Lock()


def with_searcher(read: Callable[[Searcher], Result]) -> Result:
    """Call `read` with an index that holds every event committed so far. One that fails is rebuilt, once."""
    try:
        try:
            return read(_current().searcher)
        except BaseException as error:
            if not _is_from_the_index(error):
                raise
            logger.warning("The search index is damaged, and will be rebuilt: %s", error)
        discard()
        return read(_current().searcher)
    except BaseException as error:
        if not _is_from_the_index(error):
            raise
        logger.exception("The search index cannot be built in %s", settings.SEARCH_DIR)
        raise Unavailable("The search index cannot be built; the server's log has the cause.") from error


def _is_from_the_index(error: BaseException) -> bool:
    """A panic in tantivy is no Exception, and its class cannot be imported."""
    return isinstance(error, OSError | ValueError) or type(error).__name__ == "PanicException"


def _current() -> _Opened:
    global _opened
    opened = _opened
    if opened and (opened.state.epoch, opened.state.last_event) == position() and opened.state.is_intact():
        return opened
    with _locked():
        now, state = position(), _read_state()
        if state is None or not _can_follow(state, now):
            state = _rebuild(now)
        index = _opened.index if _opened and _opened.state.folder == state.folder else open_index(state.path)
        if state.last_event < now.last_event:
            state = _follow(index, state, now)
        if _opened and _opened.index is index and _opened.state.files == state.files:
            _opened = replace(_opened, state=state)
        else:
            index.reload()
            _opened = _Opened(state, index, index.searcher())
        return _opened


def discard() -> None:
    with _locked():
        _delete_all()


@buffered
def discard_if_purged() -> None:
    """The terms of a deleted document stay in its file, so a purge takes the whole index, even on an idle host."""
    state = _read_state()
    if state and events_after(state.last_event).filter(kind=_PURGE).exists():
        discard()


def discard_after_purge(events: list[Event], **signal: Any) -> None:
    if any(event.kind == _PURGE for event in events):
        discard()


@contextmanager
def _locked() -> Iterator[None]:
    settings.SEARCH_DIR.mkdir(mode=0o700, exist_ok=True)
    # Beside the folder, not in it, so that deleting the folder does not split the lock.
    with _thread_lock, open(settings.SEARCH_DIR.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _can_follow(state: _State, now: Position) -> bool:
    return (
        (state.format, state.epoch) == (FORMAT, now.epoch)
        and state.last_event_at == _time_of(state.last_event)
        and state.is_intact()
        and not events_after(state.last_event).filter(kind=_PURGE).exists()
    )


def _follow(index: Index, state: _State, now: Position) -> _State:
    events = events_after(state.last_event).filter(number__lte=now.last_event, kind__regex=_CHANGES_TO_WHAT_IS_LIVE)
    changed = events.order_by().values_list("skill_id", flat=True)
    if skill_ids := set(filter(None, changed)):
        _write(index, skill_ids, _documents(deliverable(OPERATOR).filter(skill_id__in=changed)))
    return _save_state(state.path, now)


def _rebuild(now: Position) -> _State:
    _delete_all()
    folder = Path(tempfile.mkdtemp(prefix="index-", dir=settings.SEARCH_DIR))
    _write(open_index(folder), [], _documents(deliverable(OPERATOR)))
    return _save_state(folder, now)


def _write(index: Index, removed: Iterable[UUID], added: Iterable[Document]) -> None:
    writer = index.writer(WRITER_BYTES, num_threads=1)
    try:
        for skill_id in removed:
            writer.delete_documents_by_term("id", skill_id.hex)
        for each in added:
            writer.add_document(each)
        writer.commit()
    finally:
        writer.wait_merging_threads()  # It also lets go of tantivy's own lock.


def _documents(live: QuerySet[Publication]) -> Iterator[Document]:
    linked = defaultdict(list)
    for skill_id, pk in Link.objects.filter(skill_id__in=live.values("skill_id")).values_list("skill_id", "collection"):
        linked[skill_id].append(pk)
    publications = list(live)
    for start in range(0, len(publications), _BATCH):
        batch = publications[start : start + _BATCH]
        for publication, text in zip(batch, texts_of(batch), strict=True):
            skill = publication.skill
            yield document(skill.pk, publication.version.revision_id, [skill.home_id, *linked[skill.pk]], text)


def texts_of(publications: list[Publication]) -> list[SkillText]:
    revisions = [publication.version.revision for publication in publications]
    bodies = bodies_of(revisions)
    return [SkillText(revision.name, revision.description, bodies[revision.digest]) for revision in revisions]


def _delete_all() -> None:
    (settings.SEARCH_DIR / "state.json").unlink(missing_ok=True)
    for entry in settings.SEARCH_DIR.iterdir():
        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()


def _files_in(folder: Path) -> dict[str, list[int]]:
    with os.scandir(folder) as entries:
        stats = {entry.name: entry.stat() for entry in entries if not entry.name.endswith(".lock")}
    return {name: [stat.st_size, stat.st_mtime_ns] for name, stat in stats.items()}


def _time_of(number: int) -> str:
    return str(Event.objects.filter(number=number).values_list("created_at", flat=True).first())


def _read_state() -> _State | None:
    try:
        return _State(**json.loads((settings.SEARCH_DIR / "state.json").read_bytes()))
    except (OSError, TypeError, ValueError):
        return None


def _save_state(folder: Path, now: Position) -> _State:
    state = _State(FORMAT, now.epoch, now.last_event, _time_of(now.last_event), folder.name, _files_in(folder))
    draft = settings.SEARCH_DIR / "state.new"
    draft.write_text(json.dumps(asdict(state)))
    draft.replace(settings.SEARCH_DIR / "state.json")
    return state
