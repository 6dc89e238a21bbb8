"""Turns text into terms, and defines the index, which holds each skill's terms but none of its text.

Skills and queries are split in the same way. No character in a query has a special meaning.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from uuid import UUID

import tantivy
from tantivy import Document, Filter, Index, Occur, Query, Schema, SchemaBuilder, Searcher

from skillnote.format.paths import normalized
from skillnote.format.stop_words import STOP_WORDS

# Thai, kana, Han and Hangul, where spaces do not mark off the words.
UNSPACED = "\u0e01-\u0e3a\u0e40-\u0e4e\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7a3"
_UNSPACED_RUN = re.compile(f"[{UNSPACED}][{UNSPACED}]*")  # With a + the search would be several times slower.
_HAN = re.compile("[\u3400-\u4dbf\u4e00-\u9fff]")
_SIGNED_NAMES = {"c++": "cpp", "c#": "csharp", "f#": "fsharp", ".net": "dotnet"}
SIGNED_NAME = re.compile(r"\b(?:c\+\+|[cf]#)|(?:(?<![\w.])|(?<=\basp))\.net\b", re.I)
_MAX_WORD_LENGTH = 40
# Raise it when a field or the making of terms changes, and every host rebuilds its index.
FORMAT = 3
WRITER_BYTES = 32_000_000
# Each of the first four fields includes the one before, so a term weighs more the earlier a skill uses it.
# BM25 saturates after a few occurrences. `topics` holds each term a quarter as often, so it saturates later.
_STEMMED = ("name", "summary", "opening", "text", "topics")
_AS_WRITTEN = ("summary_words", "words")  # Unstemmed, for completion and spelling correction.
_TIMES_FOR_A_TOPIC = 4
_OPENING_CHARACTERS = 1500
_PASSAGES, _PASSAGE_WORDS = 5, 80
_PROSE_WORD = re.compile(r"[^\s|#*`>_=-]+")
_CODE_BLOCK = re.compile(r"```(?<=^```).*?(?:\n```|\Z)", re.M | re.S)


def _analyzer(*filters: Filter) -> tantivy.TextAnalyzer:
    builder = tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.simple())
    for step in (Filter.remove_long(_MAX_WORD_LENGTH), Filter.lowercase(), Filter.ascii_fold(), *filters):
        builder = builder.filter(step)
    return builder.build()


# Both expect text that has been through `separate_terms`.
WORDS = _analyzer()
STEMS = _analyzer(Filter.custom_stopword(sorted(STOP_WORDS)), Filter.stemmer("english"))


def separate_terms(text: str) -> str:
    """Put a space wherever a term ends. A script without spaces becomes overlapping pairs of letters."""
    if not text.isascii():
        text = _UNSPACED_RUN.sub(_pairs, normalized("NFKC", text.encode(errors="replace").decode()))
    lowered = text.lower()
    if any(name in lowered for name in _SIGNED_NAMES):
        text = SIGNED_NAME.sub(lambda match: f" {_SIGNED_NAMES[match[0].lower()]} ", text)
    return text


def _pairs(match: re.Match[str]) -> str:
    run = match[0]
    pairs = [run[start : start + 2] for start in range(len(run) - 1)]
    return f" {' '.join([*pairs, *_HAN.findall(run)] if pairs else [run])} "  # One Han letter can be a word.


def split_words(text: str) -> list[str]:
    return WORDS.analyze(separate_terms(text))


def split_stems(text: str) -> list[str]:
    return STEMS.analyze(separate_terms(text))


def is_unspaced(word: str) -> bool:
    return bool(_UNSPACED_RUN.match(word))


@dataclass(frozen=True)
class SkillText:
    name: str
    description: str
    body: str

    @property
    def opening(self) -> str:
        """Return the start of the body without code blocks, which is where a skill says what it is for."""
        return _CODE_BLOCK.sub("", self.body)[:_OPENING_CHARACTERS]

    @property
    def passages(self) -> list[str]:
        """Return the first few stretches of the body, without code blocks and Markdown's marks."""
        found = islice(_PROSE_WORD.finditer(_CODE_BLOCK.sub("", self.body)), _PASSAGES * _PASSAGE_WORDS)
        words = [match[0] for match in found]
        return [" ".join(words[start : start + _PASSAGE_WORDS]) for start in range(0, len(words), _PASSAGE_WORDS)]


def _schema() -> Schema:
    builder = SchemaBuilder()
    for field in ("id", "text_id"):
        builder.add_text_field(field, stored=True, tokenizer_name="raw", index_option="basic")
    for field in ("collection", "slug"):
        builder.add_text_field(field, tokenizer_name="raw", index_option="basic")
    for field in _STEMMED:
        # `build_document` needs the stems of the whole text itself, so the index does not make them again.
        tokenizer = "whitespace" if field in ("text", "topics") else "stems"
        builder.add_text_field(field, tokenizer_name=tokenizer, index_option="freq")
    for field in _AS_WRITTEN:
        builder.add_text_field(field, tokenizer_name="words", index_option="basic")
    return builder.build()


SCHEMA = _schema()


def open_index(folder: Path | None = None) -> Index:
    """Open or create the index in `folder`, or in memory if there is no folder."""
    index = Index(SCHEMA, str(folder) if folder else None)
    index.config_reader(reload_policy="manual")
    index.register_tokenizer("stems", STEMS)
    index.register_tokenizer("words", WORDS)
    return index


def build_document(skill_id: UUID, text_id: str, collection_ids: Collection[int], skill: SkillText) -> Document:
    summary = separate_terms(f"{skill.name}\n{skill.description}")
    text = f"{summary}\n{separate_terms(skill.body)}"
    stems = STEMS.analyze(text)
    topics = (f"{stem} " * (n // _TIMES_FOR_A_TOPIC) for stem, n in Counter(stems).items() if n >= _TIMES_FOR_A_TOPIC)
    return Document(
        id=skill_id.hex,
        text_id=text_id,
        collection=[str(pk) for pk in collection_ids],
        slug=_slugs(skill.name),
        name=skill.name,
        summary=summary,
        opening=f"{summary}\n{separate_terms(skill.opening)}",
        text=" ".join(stems),
        topics="".join(topics),
        summary_words=summary,
        words=text,
    )


def _slugs(name: str) -> list[str]:
    """A plugin's skill answers to its own name, and to its full one, whose colon a query reads as a hyphen."""
    return list({name.lower().replace(":", "-"), name.lower().rpartition(":")[2]})


def term(field: str, value: str, weight: float = 1) -> Query:
    return Query.boost_query(Query.term_query(SCHEMA, field, value, "freq"), weight)


def any_of(queries: Collection[Query]) -> Query:
    return Query.boolean_query([(Occur.Should, query) for query in queries])


@dataclass(frozen=True)
class Match:
    skill_id: UUID
    text_id: str  # See `ServedSkill.text_id`.
    score: float


class IndexReader:
    """Searches the skills in some collections, or with None, the whole index."""

    def __init__(self, searcher: Searcher, collection_ids: Collection[int] | None = None) -> None:
        self.searcher = searcher
        self._filter = None
        if collection_ids is not None:
            in_collections = Query.term_set_query(SCHEMA, "collection", [str(pk) for pk in collection_ids])
            self._filter = Query.const_score_query(in_collections, 0)

    def _narrowed(self, query: Query) -> Query:
        return Query.boolean_query([(Occur.Must, query), (Occur.Must, self._filter)]) if self._filter else query

    def best(self, query: Query, limit: int) -> list[Match]:
        hits = self.searcher.search(self._narrowed(query), limit, count=False).hits
        documents = ((score, self.searcher.doc(address)) for score, address in hits)
        return [Match(UUID(stored["id"][0]), stored["text_id"][0], score) for score, stored in documents]

    def has_term(self, field: str, value: str) -> bool:
        if not self.searcher.doc_freq(field, value):
            return False
        query = self._narrowed(Query.term_query(SCHEMA, field, value, "basic"))
        return bool(self.searcher.search(query, 1, count=False).hits)

    def starting_with(self, field: str, prefix: str, limit: int) -> list[tuple[str, int]]:
        """Return the terms with this prefix and the number of skills that have each, the commonest first."""
        return self.searcher.terms_with_prefix(field, prefix, self._filter or Query.all_query(), limit)


def in_memory_reader(skills: Mapping[UUID, SkillText]) -> IndexReader:
    """Index `skills` in memory, so that tests and benchmarks can measure the ranking without a site.

    A skill's id stands in for its text's.
    """
    index = open_index()
    with index.writer(WRITER_BYTES, num_threads=1) as writer:
        for skill_id, skill in skills.items():
            writer.add_document(build_document(skill_id, skill_id.hex, [], skill))
    index.reload()
    return IndexReader(index.searcher())
