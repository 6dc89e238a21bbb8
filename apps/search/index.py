"""This host's search index of the live skills, in the data folder. It follows the event log, and is safe to delete.

The host's processes share it, and whichever finds it out of date updates it under a file lock. A request does only a
small update itself and leaves a larger one to a thread, so that a rebuild cannot occupy all the web threads.
"""

import fcntl
import json
import logging
import os
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from threading import BoundedSemaphore, Lock, Thread
from typing import Any, TypeVar
from uuid import UUID

from django.conf import settings
from django.db import connections
from django.db.models import QuerySet
from tantivy import Document, Index, Searcher

from apps.authoring.events import FILE_PURGED
from apps.core.actor import OPERATOR, EventPosition
from apps.core.errors import Unavailable
from apps.core.events import Invalidates, events_after, kinds_where
from apps.core.models import Event
from apps.core.queries import batches
from apps.core.selectors import get_event_position
from apps.core.threads import flush_periodically
from apps.publishing.models import Link, Publication
from apps.publishing.selectors import deliverable
from apps.publishing.served import ServedSkill, read_bodies, served_skills
from apps.search.documents import FORMAT, WRITER_BYTES, SkillText, build_document, open_index

_POLL_SECONDS = 0.01
logger = logging.getLogger(__name__)
Result = TypeVar("Result")
_BATCH = 200
_MAX_IN_A_REQUEST = 300  # Skills: under half a second.
_LOCK_SECONDS = 2
_WAIT_SECONDS = 5
_builder: Thread | None = None
_starting = Lock()
_waiters = BoundedSemaphore(2)


class IndexBusy(Exception):
    """Updating the index would take longer than the caller can wait."""


@dataclass(frozen=True)
class IndexState:
    format: int
    epoch: str
    last_event: int
    last_event_at: str  # A database restored by copying its file keeps its epoch, and may reuse event numbers.
    folder: str
    files: dict[str, list[int]]

    @property
    def path(self) -> Path:
        return Path(settings.SEARCH_DIR, self.folder)

    def is_intact(self) -> bool:
        """Check before every search: the files are memory-mapped, so reading a truncated one kills the process."""
        try:
            return _files_in(self.path) == self.files
        except OSError:
            return False


@contextmanager
def index_lock(seconds: float | None = None) -> Iterator[None]:
    settings.SEARCH_DIR.mkdir(mode=0o700, exist_ok=True)
    # Beside the folder, not in it, so that deleting the folder does not split the lock.
    with open(settings.SEARCH_DIR.with_suffix(".lock"), "w") as lock:
        deadline = time.monotonic() + (seconds or 0)
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX if seconds is None else fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise IndexBusy from None
                time.sleep(_POLL_SECONDS)
        yield


def _delete_index_files() -> None:
    (settings.SEARCH_DIR / "state.json").unlink(missing_ok=True)
    for entry in settings.SEARCH_DIR.iterdir():
        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()


def _files_in(folder: Path) -> dict[str, list[int]]:
    with os.scandir(folder) as entries:
        stats = {entry.name: entry.stat() for entry in entries if not entry.name.endswith(".lock")}
    return {name: [stat.st_size, stat.st_mtime_ns] for name, stat in stats.items()}


def _event_time(number: int) -> str:
    return str(Event.objects.filter(number=number).values_list("created_at", flat=True).first())


def read_state() -> IndexState | None:
    try:
        return IndexState(**json.loads((settings.SEARCH_DIR / "state.json").read_bytes()))
    except (OSError, TypeError, ValueError):
        return None


def save_state(folder: Path, now: EventPosition) -> IndexState:
    state = IndexState(FORMAT, now.epoch, now.last_event, _event_time(now.last_event), folder.name, _files_in(folder))
    draft = settings.SEARCH_DIR / "state.new"
    draft.write_text(json.dumps(asdict(state)))
    draft.replace(settings.SEARCH_DIR / "state.json")
    return state


@dataclass(frozen=True)
class _OpenIndex:
    state: IndexState
    index: Index
    searcher: Searcher


_opened: _OpenIndex | None = None


def with_searcher(read: Callable[[Searcher], Result], in_request: bool = False) -> Result:
    """Call `read` with an index that includes every committed event. A damaged index is rebuilt, once."""
    current = _get_index_for_request if in_request else _get_index
    try:
        try:
            return read(current().searcher)
        except BaseException as error:
            if not _is_index_error(error):
                raise
            logger.warning("The search index is damaged, and will be rebuilt: %s", error)
        with index_lock(_LOCK_SECONDS if in_request else None):
            _delete_index_files()
        return read(current().searcher)
    except IndexBusy:
        raise Unavailable("The search index is being built. Try again in a few seconds.", "INDEX_BUILDING") from None
    except BaseException as error:
        if not _is_index_error(error):
            raise
        logger.exception("The search index cannot be built in %s", settings.SEARCH_DIR)
        raise Unavailable("The search index cannot be built; the server's log has the cause.") from error


def update_index() -> None:
    with_searcher(lambda searcher: None)


def _get_index_for_request() -> _OpenIndex:
    """While the builder thread runs, a few requests wait briefly for it, and the rest are refused at once."""
    global _builder
    if not (_builder and _builder.is_alive()):
        with suppress(IndexBusy):
            return _get_index(in_request=True)
    with _starting:
        if not (_builder and _builder.is_alive()):
            _builder = Thread(target=_build, name="search-index", daemon=True)
            _builder.start()
        builder = _builder
    if _waiters.acquire(blocking=False):
        builder.join(_WAIT_SECONDS)
        _waiters.release()
    if builder.is_alive():
        raise IndexBusy
    return _get_index(in_request=True)


def _build() -> None:
    try:
        with suppress(Unavailable):  # Its cause has been logged.
            update_index()
    finally:
        connections.close_all()


def _is_index_error(error: BaseException) -> bool:
    """A tantivy panic is not an Exception, and its class cannot be imported, so it is matched by name."""
    return isinstance(error, OSError | ValueError) or type(error).__name__ == "PanicException"


def _get_index(in_request: bool = False) -> _OpenIndex:
    global _opened
    opened = _opened
    if opened and (opened.state.epoch, opened.state.last_event) == get_event_position() and opened.state.is_intact():
        return opened
    with index_lock(_LOCK_SECONDS if in_request else None):
        now, state = get_event_position(), read_state()
        if state and not _can_update(state, now):
            state = None
        if in_request and _backlog(state, now) > _MAX_IN_A_REQUEST:
            raise IndexBusy
        if state is None:
            state = _rebuild(now)
        index = _opened.index if _opened and _opened.state.folder == state.folder else open_index(state.path)
        if state.last_event < now.last_event:
            state = _apply_events(index, state, now)
        if _opened and _opened.index is index and _opened.state.files == state.files:
            _opened = replace(_opened, state=state)
        else:
            index.reload()
            _opened = _OpenIndex(state, index, index.searcher())
        return _opened


def discard() -> None:
    with index_lock():
        _delete_index_files()


@flush_periodically
def discard_if_purged() -> None:
    """Delete the whole index after a purge, even on an idle host: a deleted document's terms stay in its files."""
    state = read_state()
    if state and events_after(state.last_event).filter(kind=FILE_PURGED.kind).exists():
        discard()


def discard_after_purge(events: list[Event], **signal: Any) -> None:
    if any(event.kind == FILE_PURGED.kind for event in events):
        discard()


def _can_update(state: IndexState, now: EventPosition) -> bool:
    return (
        (state.format, state.epoch) == (FORMAT, now.epoch)
        and state.last_event_at == _event_time(state.last_event)
        and state.is_intact()
        and not events_after(state.last_event).filter(kind=FILE_PURGED.kind).exists()
    )


def _changed_skills(state: IndexState, now: EventPosition) -> QuerySet[Event, UUID | None]:
    ignored = kinds_where(lambda event_type: event_type.invalidates is Invalidates.NOTHING)
    events = events_after(state.last_event).filter(number__lte=now.last_event, skill_id__isnull=False)
    return events.exclude(kind__in=ignored).order_by().values_list("skill_id", flat=True).distinct()


def _backlog(state: IndexState | None, now: EventPosition) -> int:
    if state is None:
        return deliverable(OPERATOR).count()
    return _changed_skills(state, now).count() if now.last_event - state.last_event > _MAX_IN_A_REQUEST else 0


def _apply_events(index: Index, state: IndexState, now: EventPosition) -> IndexState:
    changed = _changed_skills(state, now)
    if skill_ids := set(filter(None, changed)):
        _write(index, skill_ids, _documents(deliverable(OPERATOR).filter(skill_id__in=changed)))
    return save_state(state.path, now)


def _rebuild(now: EventPosition) -> IndexState:
    _delete_index_files()
    folder = Path(tempfile.mkdtemp(prefix="index-", dir=settings.SEARCH_DIR))
    _write(open_index(folder), [], _documents(deliverable(OPERATOR)))
    return save_state(folder, now)


def _write(index: Index, removed: Iterable[UUID], added: Iterable[Document]) -> None:
    writer = index.writer(WRITER_BYTES, num_threads=1)
    try:
        for skill_id in removed:
            writer.delete_documents_by_term("id", skill_id.hex)
        for document in added:
            writer.add_document(document)
        writer.commit()
    finally:
        writer.wait_merging_threads()  # It also lets go of tantivy's own lock.


def _documents(live: QuerySet[Publication]) -> Iterator[Document]:
    linked = defaultdict(list)
    for skill_id, pk in Link.objects.filter(skill_id__in=live.values("skill_id")).values_list("skill_id", "collection"):
        linked[skill_id].append(pk)
    for batch in batches(live, _BATCH):
        skills = served_skills(batch)
        for served, text in zip(skills, skill_texts(skills), strict=True):
            skill = served.skill
            yield build_document(skill.pk, served.text_id, [skill.home_id, *linked[skill.pk]], text)


def skill_texts(skills: list[ServedSkill]) -> list[SkillText]:
    bodies = read_bodies(skills)
    return [SkillText(skill.name, skill.description, body) for skill, body in zip(skills, bodies, strict=True)]
