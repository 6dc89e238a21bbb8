"""Builds a query from what was typed. Only skills that the caller can see affect completion and correction."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from heapq import nlargest
from string import ascii_lowercase
from uuid import UUID

from tantivy import Query

from apps.search.documents import (
    SCHEMA,
    STEMS,
    IndexReader,
    Match,
    any_of,
    is_unspaced,
    separate_terms,
    split_words,
    term,
)
from skillnote.format.stop_words import STOP_WORDS

MAX_CHARACTERS = 8000
_MAX_WORDS = 200
_MAX_CORRECTED = 8
_MAX_COMPLETIONS = 12
_LONG_WORD = 6  # A word that starts with one this long is probably related, as "postgresql" is to "postgres".
_FEW_WORDS = 4  # With no more than this, someone is looking for a skill by name or subject, not describing a task.

_WEIGHTS = {"text": 1, "opening": 0.25, "summary": 0.25, "topics": 0.25}
_WEIGHTS_FOR_FEW_WORDS = {**_WEIGHTS, "summary": 0.5, "name": 0.75}
_GUESS_WEIGHT = 0.6  # The weight of a completed or corrected word, relative to one that was typed.
_IS_THE_NAME, _STARTS_THE_NAME, _WITHIN_THE_NAME = 1000, 4, 4

CANDIDATES = 50  # Give `add_meaning` at least this many keyword matches.
_COSINE_WEIGHT = 1.25  # Relative to the keyword score, which is 1 for the best match.
_MIN_COSINE = 0.35  # Needed by a skill that shares no word with the query. Nonsense reaches about 0.25.
_RERANKED = 20
_RERANKED_COSINE_WEIGHT, _COVERAGE_WEIGHT = 0.8, 4.5


@dataclass(frozen=True)
class RankedMatches:
    matches: list[Match]
    stems: frozenset[str]  # Every stem searched for, including completions and corrections.
    can_embed: bool  # False for a few letters, which an embedding model would mistake for some other word.
    can_rerank: bool  # True for a task in Latin letters. The default model has few words in other scripts.


def rank(reader: IndexReader, typed: str, limit: int) -> RankedMatches:
    typed = typed[:MAX_CHARACTERS]
    words = split_words(typed)
    topical = [word for word in dict.fromkeys(words) if word not in STOP_WORDS][:_MAX_WORDS]
    is_few = len(topical) <= _FEW_WORDS
    readings = {word: dict.fromkeys(STEMS.analyze(word), 1.0) for word in topical}
    unknown = [word for word, stems in readings.items() if not any(reader.has_term("text", stem) for stem in stems)]

    last = words[-1] if words and typed[-1].isalnum() else ""
    unfinished = [word for word in topical or [last] if word == last or word in unknown or len(word) >= _LONG_WORD]
    for word in filter(None, unfinished) if is_few else {last}.intersection(unknown):
        completions = _completions(reader, word, is_a_word=word in topical and word not in unknown)
        readings[word] = completions | readings.get(word, {})
        if completions and word in unknown:
            unknown.remove(word)
    for word in unknown[:_MAX_CORRECTED]:
        # In a task, an unknown word is more often rare than wrong, so it may only become one that a skill is about.
        for correction in _corrections(reader, word, "words" if is_few else "summary_words"):
            readings[word] |= dict.fromkeys(STEMS.analyze(correction), _GUESS_WEIGHT)

    weights = _WEIGHTS_FOR_FEW_WORDS if is_few else _WEIGHTS
    distinct = {tuple(stems.items()) for stems in readings.values() if stems}
    clauses = [clause for stems in sorted(distinct) for clause in _clauses(dict(stems), weights)]
    clauses += _by_name(typed, is_few)
    matches = reader.best(any_of(clauses), limit) if clauses else []
    searched = frozenset(stem for stems in readings.values() for stem in stems)
    can_rerank = not is_few and sum(map(str.isascii, topical)) > len(topical) / 2
    return RankedMatches(matches, searched, can_embed=any(len(word) > 3 for word in topical), can_rerank=can_rerank)


def add_meaning(
    ranked: RankedMatches,
    cosines: Mapping[tuple[UUID, str], float],
    get_coverage: Callable[[list[str]], Mapping[str, float]],
    limit: int,
) -> list[Match]:
    """Rank by words and `cosines` together. For a task, then reorder the best by how well each covers its words.

    `cosines` is keyed by the ids of skill and text. `get_coverage` takes the latter, and leaves out any not embedded.
    """
    scores = {(match.skill_id, match.text_id): match.score / ranked.matches[0].score for match in ranked.matches}
    matches = _fuse(scores, cosines, max(limit, _RERANKED))
    best = matches[:_RERANKED]
    coverage = get_coverage([match.text_id for match in best]) if ranked.can_rerank else {}

    def closer_score(match: Match) -> float:
        key = match.skill_id, match.text_id
        return scores.get(key, 0) + _RERANKED_COSINE_WEIGHT * cosines[key] + _COVERAGE_WEIGHT * coverage[match.text_id]

    # Until all are embedded, reordering would cost a new skill its place.
    if all(match.text_id in coverage and (match.skill_id, match.text_id) in cosines for match in best):
        best.sort(key=closer_score, reverse=True)
    return [*best, *matches[_RERANKED:]][:limit]


def _fuse(
    scores: Mapping[tuple[UUID, str], float], cosines: Mapping[tuple[UUID, str], float], limit: int
) -> list[Match]:
    """Add the cosines to the keyword scores. A skill with no cosine gets the average."""
    known = [cosines[key] for key in scores if key in cosines]
    usual = sum(known) / len(known) if known else 0
    close = (key for key, cosine in cosines.items() if cosine >= _MIN_COSINE)
    fused = (Match(*key, scores.get(key, 0) + _COSINE_WEIGHT * cosines.get(key, usual)) for key in {*scores, *close})
    return nlargest(limit, fused, key=lambda match: (match.score, match.text_id))


def _clauses(stems: dict[str, float], weights: dict[str, float]) -> list[Query]:
    """Return the clauses for one word. If it has several readings, only a skill's best one scores."""
    readings = [
        [term(field, stem, worth * weight) for field, weight in weights.items()] for stem, worth in stems.items()
    ]
    return readings[0] if len(readings) == 1 else [Query.disjunction_max_query(list(map(any_of, readings)))]


def _by_name(typed: str, is_few: bool) -> Iterator[Query]:
    slug = "-".join(re.findall(r"[^\W_]+", separate_terms(typed).lower()))
    if not slug or not slug.isascii() or len(slug) > 64:
        return
    yield Query.const_score_query(term("slug", slug), _IS_THE_NAME)
    if is_few:
        yield Query.const_score_query(Query.regex_query(SCHEMA, "slug", f"{slug}.*"), _STARTS_THE_NAME)
    if is_few and len(slug) > 2:
        yield Query.const_score_query(Query.regex_query(SCHEMA, "slug", f".*{slug}.*"), _WITHIN_THE_NAME)


def _completions(reader: IndexReader, start: str, is_a_word: bool) -> dict[str, float]:
    terms = reader.starting_with("summary_words", start, _MAX_COMPLETIONS)
    if not terms and not is_a_word:
        terms = reader.starting_with("words", start, _MAX_COMPLETIONS)
    # BM25 favours the rarest completion, which is the least likely to be meant.
    weighted = [(word, _GUESS_WEIGHT * (count / terms[0][1]) ** 0.2) for word, count in reversed(terms)]
    return {stem: weight for word, weight in weighted for stem in STEMS.analyze(word)}


def _corrections(reader: IndexReader, word: str, field: str) -> list[str]:
    if len(word) < 4 or not word.isalpha() or is_unspaced(word):
        return []
    times = {edit: count for edit in _one_edit_from(word) if (count := reader.searcher.doc_freq(field, edit))}
    near = [edit for edit in sorted(times, key=lambda edit: (-times[edit], edit)) if reader.has_term(field, edit)]
    if near or len(word) < 7:
        return near[:2]
    alike = [other for other, _ in reader.starting_with("summary_words", word[:2], 500)]
    return get_close_matches(word, alike, n=1, cutoff=0.8)


def _one_edit_from(word: str) -> set[str]:
    """Return every single edit. Looking these up, unlike scanning all terms, costs the same in any library."""
    letters = {*ascii_lowercase, *word}
    edits = set()
    for place in range(len(word) + 1):
        before, after = word[:place], word[place:]
        edits |= {before + after[1:], before + after[1:2] + after[:1] + after[2:]}
        edits |= {before + letter + rest for letter in letters for rest in (after, after[1:])}
    return edits - {word}
