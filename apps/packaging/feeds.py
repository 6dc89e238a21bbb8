"""Serves one collection to other tools' clients. Listing or fetching it may store new packings or a new commit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from operator import attrgetter

from django.db.models import Q, QuerySet

from apps.access.selectors import EVERYTHING_GRANTED, Selection, select_collections
from apps.core.actor import Actor
from apps.core.errors import NotFound
from apps.core.queries import first_or_404
from apps.packaging import history
from apps.packaging.history import FeedEntry, History
from apps.packaging.layout import Names
from apps.packaging.packings import get_or_create_packings
from apps.publishing.cache.by_skill import SkillRowCache
from apps.publishing.cache.store import TaggedCache, refresh_caches
from apps.publishing.models import Publication
from apps.publishing.selectors import deliverable
from skillnote.format.skill import Kind

_KIND = "version__revision__kind"


@dataclass(frozen=True)
class Feed:
    """A collection that an actor may receive."""

    actor: Actor
    collection_id: int
    name: str

    def served(self) -> QuerySet[Publication]:
        return deliverable(self.actor, Selection({self.collection_id: self.name}))


@dataclass
class _LastHistory:
    # A history, and the entries that it was found to match. Threads replace the two together.
    pair: tuple[History, Mapping[str, FeedEntry] | None]


# These are keyed by collection, because a collection delivers the same skills to all its readers.
_entries: SkillRowCache[FeedEntry] = SkillRowCache(32)
_histories: TaggedCache[int, _LastHistory] = TaggedCache(32)


def get_feed(actor: Actor, name: str) -> Feed:
    """Return the feed of the collection with this current or former name."""
    selected = select_collections(actor, [name]).names_by_id
    if name == EVERYTHING_GRANTED or not selected:
        raise NotFound(f"There is no collection named {name} that you can receive.", "COLLECTION_NOT_FOUND")
    return Feed(actor, *next(iter(selected.items())))


def get_feed_skill(feed: Feed, name: str) -> Publication:
    named = feed.served().filter(skill__name=name, version__revision__kind=Kind.SKILL)
    return first_or_404(named, f"{feed.name} delivers no skill named {name}.", "SKILL_NOT_FOUND")


def build_listing(feed: Feed) -> list[FeedEntry]:
    return sorted(_live_entries(feed).values(), key=attrgetter("name"))


def _live_entries(feed: Feed) -> Mapping[str, FeedEntry]:
    def read(which: Q) -> dict[str, FeedEntry]:
        columns = ("skill__name", "version__revision__description", "version__number", "version__revision_id")
        rows = feed.served().filter(which).values_list("skill_id", *columns, "skill__home_id", _KIND)
        packings = get_or_create_packings(digest for *_, digest, _, _ in rows)
        entries = {}
        for pk, name, text, number, digest, home_id, kind in rows:
            ids = packings[digest].zip_sha256, packings[digest].git_tree
            entries[str(pk)] = FeedEntry(name, text, number, digest, home_id, *ids, is_plugin=kind == Kind.PLUGIN)
        return entries

    return _entries.get(feed.actor, feed.collection_id, read, [feed.collection_id])


def update_git_history(feed: Feed) -> History:
    """Return the history, adding a commit if the last one differs from the collection's live skills."""
    refresh_caches(feed.actor)
    last = _histories.get(feed.collection_id, lambda: _LastHistory((History(()), None)), lambda _: ())
    known, matched = last.pair
    while True:
        # Read the history before the live skills, so that a commit is never older than its parent.
        stored = history.stored_history(feed.collection_id, known)
        entries = _live_entries(replace(feed, actor=replace(feed.actor, as_of=None)))
        if stored is known and entries is matched:
            return stored
        if updated := history.update_history(feed.collection_id, feed.name, stored, entries):
            last.pair = updated, entries
            return updated


def repository_names(feed: Feed) -> Names:
    plugins = feed.served().filter(version__revision__kind=Kind.PLUGIN).values_list("skill__name", flat=True)
    return history.repository_names(feed.collection_id, feed.name, plugins)
