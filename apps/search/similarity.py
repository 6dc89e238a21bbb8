"""Measures how similar two skills are, without ever comparing all pairs.

A skill's most distinctive terms form a query, whose best matches are the candidates. Each is then measured by the
cosine of TF-IDF vectors, which rewording and reordering change far less than a count of shared phrases.
"""

from collections import Counter
from dataclasses import dataclass
from heapq import nlargest
from math import hypot, log

from apps.search.documents import IndexReader, Match, SkillText, any_of, is_unspaced, split_stems, term

SAME_CONTENT = 0.4
SAME_PURPOSE = 0.6

_QUERY_TERMS = 24
_CANDIDATES = 12
_MIN_SHARE = 0.2  # A candidate that scores less than this share of the best one is not measured.
_MAX_CHARACTERS = 60_000
_MIN_SHARED_TERMS = 3  # Two texts with fewer in common, such as placeholders, say too little to be alike.
# In a tiny library every shared term would count as common, so assume at least this many skills.
_MIN_LIBRARY_SIZE = 100
_IDF_EXPONENT = 1.5  # Above 1, so that a template shared by many skills counts for less than their subjects.
_NGRAM_WEIGHTS = (0.2, 0.5)  # For a letter and a letter pair, in scripts where one word gives several terms.

Vector = dict[str, float]


@dataclass(frozen=True)
class TermProfile:
    content: Vector
    description: Vector


@dataclass(frozen=True)
class Similarity:
    of_content: float
    of_description: float

    @property
    def says_the_same(self) -> bool:
        return self.of_content >= SAME_CONTENT

    @property
    def competes(self) -> bool:
        return self.of_description >= SAME_PURPOSE

    @property
    def is_overlap(self) -> bool:
        return self.says_the_same or self.competes

    @property
    def strength(self) -> float:
        return (2 * self.of_content + self.of_description) / 3


class Comparer:
    def __init__(self, reader: IndexReader) -> None:
        self._reader = reader
        self._library_size = reader.searcher.num_docs
        self._doc_freqs: dict[str, int] = {}
        self._rarities: dict[str, float] = {}

    def profile(self, skill: SkillText) -> TermProfile:
        content = split_stems(skill.body[:_MAX_CHARACTERS])
        return TermProfile(self._vector(content), self._vector(split_stems(skill.description)))

    def candidates(self, profile: TermProfile) -> list[Match]:
        matches = (*self.alike_in_content(profile), *self.alike_in_description(profile))
        return list({match.text_id: match for match in matches}.values())

    def alike_in_content(self, profile: TermProfile) -> list[Match]:
        return self._best_matches("text", profile.content)

    def alike_in_description(self, profile: TermProfile) -> list[Match]:
        return self._best_matches("summary", profile.description)

    def descriptions_compete(self, first: str, second: str) -> bool:
        return _cosine(self._vector(split_stems(first)), self._vector(split_stems(second))) >= SAME_PURPOSE

    def _best_matches(self, field: str, vector: Vector) -> list[Match]:
        top_terms = nlargest(_QUERY_TERMS, vector, key=vector.__getitem__)
        matches = self._reader.best(any_of([term(field, stem, vector[stem]) for stem in top_terms]), _CANDIDATES)
        return [match for match in matches if match.score >= _MIN_SHARE * matches[0].score]

    def _vector(self, stems: list[str]) -> Vector:
        times = Counter(stems)
        for stem in times.keys() - self._rarities.keys():
            self._rarities[stem] = 0 if stem.isdecimal() else _rarity(self._library_size, self._doc_freq(stem))
        rarities = self._rarities
        weights = {stem: (1 + log(count)) * rarities[stem] for stem, count in times.items() if rarities[stem]}
        # Measure rarity within a script, or all Japanese skills in an English library would look alike.
        unspaced = {stem: self._doc_freq(stem) for stem in weights if not stem.isascii() and is_unspaced(stem)}
        in_script = max(unspaced.values(), default=0)
        for stem, skills in unspaced.items():
            weights[stem] = _NGRAM_WEIGHTS[len(stem) > 1] * (1 + log(times[stem])) * _rarity(in_script, skills)
        length = hypot(*weights.values())
        return {stem: weight / length for stem, weight in weights.items()}

    def _doc_freq(self, stem: str) -> int:
        if stem not in self._doc_freqs:
            # A term that only this skill has weighs no more than one that it shares with its copy.
            self._doc_freqs[stem] = max(self._reader.searcher.doc_freq("text", stem), 2)
        return self._doc_freqs[stem]


def _rarity(all_skills: int, skills_with_term: int) -> float:
    return float(log(1 + max(all_skills, _MIN_LIBRARY_SIZE) / skills_with_term) ** _IDF_EXPONENT)


def measure_similarity(first: TermProfile, second: TermProfile) -> Similarity:
    return Similarity(_cosine(first.content, second.content), _cosine(first.description, second.description))


def _cosine(first: Vector, second: Vector) -> float:
    shared = first.keys() & second.keys()
    return min(sum(first[stem] * second[stem] for stem in shared), 1) if len(shared) >= _MIN_SHARED_TERMS else 0
