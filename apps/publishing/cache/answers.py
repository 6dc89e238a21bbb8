"""An answer that lists skills, such as the manifest, in a form that can be sent whole or as differences.

`skillnote.client.differences` says how. An answer is merged from parts, and only in the buckets where they changed.
"""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from operator import itemgetter
from typing import Any, Generic, NamedTuple, NotRequired, TypedDict, TypeVar

import orjson

from apps.publishing.cache.invalidation import Tag
from apps.publishing.cache.parts import Bucket, Entry, Part
from apps.publishing.cache.store import TaggedCache
from skillnote.client.differences import (
    BUCKETS,
    CHECKSUM_CHARS,
    bucket_of,
    differing_buckets,
    hash_json,
    is_cursor,
    make_cursor,
)

Key = TypeVar("Key", bound=Hashable)

# A body is kept under its cursor, so it cannot be stale.
_bodies: TaggedCache[str, bytes] = TaggedCache(30_000_000, lambda cursor, body: 1000 + len(body))


class AnswerBody(TypedDict):
    cursor: str
    buckets: NotRequired[list[int]]  # If it is there, `skills` holds only the skills of these buckets.


class _MergedBucket(NamedTuple):
    skills: list[Entry]
    hash: str


@dataclass(frozen=True)
class Answer:
    cursor: str
    head: Mapping[str, Any] = field(repr=False)  # The fields other than the skills.
    buckets: Sequence[_MergedBucket] = field(repr=False)
    parts: Sequence[Part] = field(repr=False, compare=False)
    # The names of skills that it depends on, which its key could not say beforehand.
    followed: frozenset[str] = field(default=frozenset(), repr=False, compare=False)

    @property
    def etag(self) -> str:
        return f'"{self.cursor[:CHECKSUM_CHARS]}"'

    @property
    def skill_count(self) -> int:
        return sum(len(bucket.skills) for bucket in self.buckets)

    def entries(self) -> Iterator[Entry]:
        return chain.from_iterable(bucket.skills for bucket in self.buckets)

    def find(self, skill_id: str) -> Entry | None:
        skills = self.buckets[bucket_of(skill_id)].skills
        position = bisect_left(skills, skill_id, key=itemgetter("id"))
        return skills[position] if position < len(skills) and skills[position]["id"] == skill_id else None

    def body(self, since: str = "") -> bytes:
        """Return the JSON for whoever has the answer with the cursor `since`. On any doubt it is the whole answer."""
        if is_cursor(since) and len(numbers := differing_buckets(since, self.cursor)) <= BUCKETS // 2:
            return self._json(numbers, buckets=numbers)
        return _bodies.get(self.cursor, lambda: self._json(range(BUCKETS)), lambda body: ())

    def _json(self, numbers: Iterable[int], **more: object) -> bytes:
        skills = sorted(
            chain.from_iterable(self.buckets[each].skills for each in numbers), key=itemgetter("name", "id")
        )
        return orjson.dumps({**self.head, "cursor": self.cursor, **more, "skills": skills}, option=orjson.OPT_UTC_Z)


def hash_of(value: object) -> str:
    return hash_json(orjson.dumps(value, option=orjson.OPT_UTC_Z | orjson.OPT_SORT_KEYS))


def merge_parts(
    head: Mapping[str, Any],
    parts: Sequence[Part],
    merge: Callable[[Sequence[Bucket]], Bucket],
    earlier: Answer | None,
) -> Answer:
    """`merge` is given one bucket of each part. `earlier` must come from the same `merge`, and the same collections."""
    changed = _changed_buckets(earlier.parts, parts) if earlier else ()
    buckets = [
        earlier.buckets[number]
        if earlier and number not in changed
        else _finish(merge([part[number] for part in parts]))
        for number in range(BUCKETS)
    ]
    return Answer(make_cursor(hash_of(head), [bucket.hash for bucket in buckets]), head, buckets, parts)


def _changed_buckets(earlier: Sequence[Part], later: Sequence[Part]) -> set[int]:
    return {
        number
        for old, new in zip(earlier, later, strict=True)
        if old is not new
        for number in range(BUCKETS)
        if old[number] is not new[number]
    }


_EMPTY_BUCKET = _MergedBucket([], hash_of([]))  # Most buckets of a small answer are empty.


def _finish(bucket: Bucket) -> _MergedBucket:
    skills = [bucket[skill_id] for skill_id in sorted(bucket)]
    return _MergedBucket(skills, hash_of(skills)) if skills else _EMPTY_BUCKET


class CachedAnswer(NamedTuple):
    etag: str | None = None
    answer: Answer | None = None


class AnswerCache(Generic[Key]):
    """Keeps answers, and their ETags for longer, so that a poll which finds no change stays cheap on any site."""

    def __init__(self, key_bytes: Callable[[Key], int], bytes_a_skill: Callable[[Key], int]) -> None:
        self._etags: TaggedCache[Key, str] = TaggedCache(40_000_000, lambda key, etag: key_bytes(key))
        self._answers: TaggedCache[Key, Answer] = TaggedCache(
            40_000_000, lambda key, answer: key_bytes(key) + 250 * BUCKETS + bytes_a_skill(key) * answer.skill_count
        )

    def get(self, key: Key, build: Callable[[Answer | None], Answer], tags: Callable[[], Iterable[Tag]]) -> Answer:
        """`build` is given the key's last answer, if that is still kept."""

        def all_tags(answer: Answer) -> Iterable[Tag]:
            return chain(tags(), answer.followed)

        def answer() -> Answer:
            return self._answers.get(key, lambda: build(self._answers.last_value(key)), all_tags)

        # The calls are nested so that a cached ETag is never newer than the answer that it came from.
        self._etags.get(key, lambda: answer().etag, lambda _: all_tags(answer()))
        return answer()

    def peek(self, key: Key) -> CachedAnswer:
        answer = self._answers.peek(key)
        return CachedAnswer(answer.etag if answer else self._etags.peek(key), answer)
