"""Ranking by meaning, with the real model. It is downloaded once, into the user's cache."""

from functools import cache
from importlib.util import find_spec

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from platformdirs import user_cache_path

from apps.search import embeddings, tasks
from apps.search.models import Embedding
from tests.cast import ok
from tests.samples import plugin_files
from tests.search.test_search import names
from tests.small_library import SKILLS, stock

pytestmark = pytest.mark.skipif(not find_spec("onnxruntime"), reason="the embeddings extra is not installed")

MODEL = "Xenova/all-MiniLM-L6-v2"
TASK = "Checklist for a puppy that is vomiting, will not eat, and needs a doctor."
# The two share only "checklist" with the task. What tells them apart lies past the opening.
PREAMBLE = "Read each step, tick its box, and sign the sheet at the end. " * 14
HANDBOOKS = {
    "handbook-one": ("A checklist.", f"{PREAMBLE}Renew the lease. File the checklist."),
    "handbook-two": ("A checklist.", f"{PREAMBLE}If a sick dog throws up, bring the animal to a veterinarian."),
}


@cache
def encoder():
    from apps.search.encoder import Encoder

    try:
        return Encoder(MODEL, user_cache_path("skillnote", appauthor=False) / "models")
    except OSError as error:
        pytest.skip(f"{MODEL} cannot be downloaded: {error}")


@pytest.fixture
def library(team, settings, monkeypatch):
    settings.EMBEDDING_MODEL = MODEL
    monkeypatch.setattr(embeddings, "_encoder", encoder())
    stock(team, {"kubernetes-rollout": SKILLS["kubernetes-rollout"], **HANDBOOKS})
    assert embeddings.embed_new_skills(60)
    return team


def test_a_task_is_reranked_by_passages_once_the_worker_has_filled_them_in(library):
    assert names(library.reader, TASK, limit=1) == ["handbook-two"]
    Embedding.objects.filter(revision__name="handbook-two").update(opening_signs=None, passage_signs=None)
    assert names(library.reader, TASK) == ["handbook-one", "handbook-two"]
    assert embeddings.embed_new_skills(60)
    assert names(library.reader, TASK) == ["handbook-two", "handbook-one"]


def test_each_of_a_plugins_skills_is_found_by_its_own_meaning(library):
    pets = {"skills/pets/SKILL.md": "---\ndescription: Cures a sick dog.\n---\n"}
    ok(library.editor.push(plugin_files() | pets, plugins=True))
    assert "kit:pets" not in names(library.reader, "unwell puppy")
    assert embeddings.embed_new_skills(60)
    assert names(library.reader, "unwell puppy")[0] == "kit:pets"
    found = names(library.reader, TASK)
    assert (found[0], "kit:pets" in found) == ("handbook-two", True), "the best are still reranked, with it among them"


def test_a_few_words_are_not_reranked_and_odd_tasks_are_answered(library):
    def reranks(query):
        with CaptureQueriesContext(connection) as queries:
            names(library.reader, query)
        return any("opening_signs" in query["sql"] for query in queries)

    assert not any(map(reranks, ["ch", "checkl", "sick dog checklist", "会議の議事録をまとめたい"]))
    assert all(map(reranks, [TASK, f"{TASK} {'x' * 3000}", f"{TASK} [SEP] \U0001f436"]))


def test_an_unseen_skill_is_not_reranked_and_does_not_hold_up_the_rest(library):
    ok(library.admin.post("/v1/collections", {"name": "other", "visibility": "private"}), 201)
    library.grant(library.editor, "editor", "other")
    stock(library, {"puppy-care": (TASK, "")}, "other")
    assert names(library.reader, TASK) == ["handbook-two", "handbook-one"]
    assert embeddings.embed_new_skills(60)
    assert names(library.editor, TASK)[0] == "puppy-care"
    assert names(library.reader, TASK) == ["handbook-two", "handbook-one"]
    ok(library.admin.post("/v1/skills/handbook-two/withdraw", {"reason": "Bad."}))
    assert names(library.reader, TASK) == ["handbook-one"]


def test_words_rank_when_the_model_is_missing(library, settings, monkeypatch, tmp_path, caplog):
    settings.EMBEDDING_MODEL = str(tmp_path)
    monkeypatch.setattr(embeddings, "_encoder", None)
    monkeypatch.setattr(embeddings, "_next_attempt", 0.0)
    assert not embeddings.embed_new_skills(60)
    assert "ranks by words alone" in caplog.text
    assert names(library.reader, TASK) == ["handbook-one", "handbook-two"]


def test_only_live_versions_keep_their_embeddings(library):
    ok(library.editor.edit("Sign the lease.", "handbook-one"))
    tasks.forget_stale_embeddings()
    assert set(Embedding.objects.values_list("revision__name", flat=True)) == {"handbook-two", "kubernetes-rollout"}
