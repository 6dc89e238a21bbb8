"""A large site, by bulk insert. Uses are inserted raw, and then counted as the worker counts them."""

import json
import random

from django.db import connection, transaction
from django.utils import timezone

from apps.access.actions import create_collection, set_grant
from apps.access.models import Collection
from apps.accounts.actions import create_token, create_user
from apps.accounts.credentials import actor_for_user
from apps.core.actor import OPERATOR, Scope
from apps.core.startup import prepare_database
from apps.feedback.actions.uses import store_uses
from apps.feedback.selectors.slices import days_back, start_of
from apps.feedback.totals import count_all_uses
from apps.publishing.models import Publication, Version
from apps.search.models import Compared
from apps.search.store import discard, with_searcher
from apps.versioning.blobs import store_blobs
from apps.versioning.models import Revision, RevisionFile, Skill, SkillName
from bench.topical_text import Language
from skillnote.format.tree import File, digest

_COLLECTIONS = 20
_PEOPLE = 50
_AGENTS = ("claude-code", "codex", "cursor", "openclaw")
_WORDS_IN_A_BODY = 550
_BATCH = 20_000


def fill(skills: int, events: int) -> None:
    """Add to the site, and print a token of a reader of all of it."""
    prepare_database()
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA synchronous=OFF")
        cursor.execute("PRAGMA cache_size=-500000")
    if skills:
        _add_skills(skills)
        discard()
        with_searcher(lambda searcher: None)
    _add_uses(events)
    print(json.dumps(create_token(actor=OPERATOR, username="reader", scopes=[Scope.READ])[1]))
    connection.close()


def _add_collections() -> list[Collection]:
    owner, _ = (create_user(actor=OPERATOR, username=name, password=None) for name in ("owner", "reader"))
    actor, names = actor_for_user(owner), [f"team-{number}" for number in range(_COLLECTIONS)]
    collections = [create_collection(actor=actor, name=name) for name in names]
    for name in names:
        set_grant(actor=actor, collection_name=name, member="reader", role="reader")
    return collections


@transaction.atomic
def _add_skills(count: int) -> None:
    language, homes = Language(), _add_collections()
    skills, revisions, files = [], [], []
    for number in range(count):
        name, description = f"{language.subject(number)[0]}-{number}", language.text(number, 30)
        text = f"---\nname: {name}\ndescription: {description}\n---\n\n{language.text(number, _WORDS_IN_A_BODY)}\n"
        file = File.from_bytes("SKILL.md", text.encode())
        files.append(file)
        skills.append(Skill(name=name, home=homes[number % len(homes)]))
        revisions.append(
            Revision(digest([file]), name, description, skill_md_id=file.sha256, file_count=1, size=file.size)
        )
    store_blobs(files)
    pairs = list(zip(Skill.objects.bulk_create(skills), Revision.objects.bulk_create(revisions), strict=True))
    SkillName.objects.bulk_create(SkillName(name=skill.name, skill=skill) for skill in skills)
    RevisionFile.objects.bulk_create(
        RevisionFile(revision=each, path="SKILL.md", executable=False, blob_id=each.skill_md_id) for each in revisions
    )
    versions = Version.objects.bulk_create(
        Version(skill=skill, number=1, revision=revision, policy={}, admitted_to=[skill.home_id])
        for skill, revision in pairs
    )
    Publication.objects.bulk_create(Publication(skill=version.skill, version=version) for version in versions)
    # Or the worker would be looking for overlaps while the requests are timed.
    Compared.objects.bulk_create(Compared(skill=skill, revision=revision) for skill, revision in pairs)


def _add_uses(count: int) -> None:
    """Evenly over skills, agents, people and 29 days, which gives the totals the fewest rows to share."""
    chance, skill_ids = random.Random(count), list(Skill.objects.values_list("pk", flat=True))
    start = start_of(days_back(29))  # All are still within 30 days if midnight passes.
    step = (timezone.now() - start) / max(count, 1)
    same = {"version": 1, "session_id": "", "session_name": "", "invoked_by": "", "outcome": "", "is_counted": False}
    for first in range(0, count, _BATCH):
        store_uses(
            [
                {
                    **same,
                    "skill_id": chance.choice(skill_ids),
                    "user_id": chance.randint(1, _PEOPLE),
                    "agent": chance.choice(_AGENTS),
                    "at": start + number * step,
                    "key": None,
                }
                for number in range(first, min(first + _BATCH, count))
            ]
        )
        count_all_uses()
