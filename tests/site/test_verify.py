"""`verify` finds nothing on a site in every state, and each of its checks finds the damage that it is for."""

import uuid
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.db import connection, transaction
from django.db.models import F
from django.utils import timezone

from apps.access.models import Collection, CollectionName
from apps.accounts.models import Token
from apps.authoring.models import Approval, Change
from apps.core.actor import OPERATOR
from apps.core.models import Event, EventCounter, SiteSettings
from apps.feedback.models import DailyRating, DailyUse, DetailedUse, RunningUse, Use
from apps.feedback.totals import count_all_uses
from apps.notifications.models import Cursor
from apps.operation import integrity
from apps.operation.integrity import find_faults
from apps.packaging.models import Packing
from apps.packaging.packings import pack_live_revisions
from apps.publishing.models import Link, Publication, Release, Version, Withdrawal
from apps.versioning.models import Blob, Chunk, Requirement, Revision, RevisionFile, Skill, SkillName
from skillnote.format.tree import File
from tests.cast import ok, proposed
from tests.samples import skill_md

DATA, SECRET = b"\x00\xff" * 600_000, b"Leaked.\n"
DATA_HASH, SECRET_HASH, EMPTY_HASH = (File.from_bytes("", each).sha256 for each in (DATA, SECRET, b""))
WHY = {"reason": "Bad."}


@pytest.fixture
def used(team):
    """`notes` has versions 1 and 2, then 1 again as 3, a release, a link, a waiting change, uses and a rating."""
    for name, files in (("notes", {"data.bin": DATA, "empty": b""}), ("leaky", {"secret": SECRET})):
        text = skill_md(name, extra="metadata:\n  requires: base@^1\n")
        team.editor.push({f"{name}/{path}": each for path, each in {"SKILL.md": text, **files}.items()})
        ok(team.reviewer.approve(ok(team.reviewer.get(f"/v1/changes?skill={name}"))[0]))
    ok(team.reviewer.post("/v1/skills/notes/versions", {"version": "1.0.0"}), 201)
    ok(team.reviewer.approve(proposed(team.editor.edit("Second.\n"))))
    ok(team.reviewer.post("/v1/skills/notes/content-versions/1/set-latest"))
    ok(team.reviewer.post("/v1/skills/notes/withdraw", {**WHY, "version": 2}))
    ok(team.admin.post(f"/v1/purge/{SECRET_HASH}", WHY))
    team.add_collection("showcase")
    ok(team.owner.put("/v1/skills/notes/links/showcase"))
    for name in ("withdrawn", "archived"):
        team.publish(name)
    ok(team.reviewer.post("/v1/skills/withdrawn/withdraw", WHY))
    ok(team.reviewer.delete("/v1/skills/archived"), 204)
    team.set_policy(required_approvals=2)
    ok(team.reviewer.approve(proposed(team.editor.edit("Waiting.\n"))))
    ok(team.outsider.delete(f"/v1/tokens/{ok(team.outsider.get('/v1/tokens'))[0]['id']}"), 204)
    times = [(timezone.now() - timedelta(days=days)).isoformat() for days in (0, 3, 20)]
    ok(team.reader.post("/v1/usage", {"events": [{"skill_slug": "notes", "at": at} for at in times]}), 202)
    ok(team.reader.post("/v1/analytics/ratings", {"skill_slug": "notes", "rating": 4}), 201)
    count_all_uses()
    pack_live_revisions()


def rows(model, **where):
    return model.objects.filter(**where)


def version(number):
    return rows(Version, skill__name="notes", number=number)


def erase(found):
    """Past the cascades and protections of the models, as a slip in a database's shell would."""
    return found._raw_delete(found.db)


def showcase():
    return rows(Collection, name="showcase")


NOTES, NOW = {"skill__name": "notes"}, timezone.now()
DAMAGE = {
    integrity.check_references: [
        ("broken references to versioning_blob", lambda: erase(rows(Blob, pk=DATA_HASH))),
    ],
    integrity.check_blobs: [
        ("of its 1,200,000 bytes; it is data.bin of notes", lambda: rows(Chunk, sha256=DATA_HASH, index=1).delete()),
        ("has its chunks out of place", lambda: rows(Chunk, sha256=DATA_HASH, index=1).update(index=2)),
        ("does not match its hash", lambda: rows(Chunk, sha256=DATA_HASH, index=0).update(data=bytes(2**20))),
        ("does not match its hash", lambda: Blob.objects.create(sha256="0" * 64, size=0)),
        ("has 0 of its", lambda: rows(Chunk, sha256=SECRET_HASH).delete()),
    ],
    integrity.check_revisions: [
        ("does not match its digest", lambda: rows(RevisionFile, path="empty").update(executable=True)),
        ("does not match its digest", lambda: rows(RevisionFile, path="data.bin").update(blob=EMPTY_HASH)),
        ("does not point at its own SKILL.md", lambda: rows(Revision, name="notes").update(skill_md=EMPTY_HASH)),
        ("misstates its size", lambda: rows(Revision, name="notes").update(size=1)),
        ("misstates its size", lambda: rows(RevisionFile, revision__name="archived").delete()),
        ("holds a purged file", lambda: rows(Withdrawal, revision__name="leaky").delete()),
    ],
    integrity.check_descriptions: [
        ("another name or description", lambda: rows(Revision, name="notes").update(description="Unreviewed.")),
    ],
    integrity.check_requirements: [
        ("of notes is listed with other requirements", lambda: rows(Requirement).delete()),
        ("of notes is listed with other requirements", lambda: rows(Requirement).update(pin="^2")),
        (
            "of archived is listed with other",
            lambda: Revision.objects.get(name="archived").requirements.create(name="x"),
        ),
    ],
    integrity.check_archives: [
        ("release 1.0.0 of notes no longer packs", lambda: rows(Release).update(checksum="0")),
        ("release 1.0.0 of notes no longer packs", lambda: rows(Chunk, sha256=DATA_HASH).delete()),
        ("its ZIP checksum or git ids", lambda: rows(Packing).update(git_tree="0")),
    ],
    integrity.check_events: [
        ("misses 1 of its", lambda: erase(rows(Event, number=3))),
        ("goes past its counter", lambda: rows(EventCounter).update(last_event=F("last_event") - 1)),
        ("notifications are ahead", lambda: Cursor.objects.update_or_create(pk=1, defaults={"last_event": 10**6})),
        ("its settings are missing", lambda: rows(SiteSettings).delete()),
    ],
    integrity.check_versions: [
        ("notes misses a version", lambda: version(2).delete()),
        ("does not serve its latest", lambda: rows(Publication, **NOTES).update(version=version(2).get())),
        ("notes has versions, but no latest one", lambda: rows(Publication, **NOTES).delete()),
        (
            "notes has 2 versions, and the audit log has 3",
            lambda: (rows(Publication, **NOTES).update(version=version(2).get()), version(3).delete()),
        ),
    ],
    integrity.check_approvals: [
        ("version 2 of notes has no approved change", lambda: version(2).update(change_id=uuid.uuid4())),
        ("version 2 of notes has no approved change", lambda: version(2).update(revision=waiting())),
        ("is not the content that it rolled back to", lambda: version(3).update(revision=waiting())),
        ("release 1.0.0 of notes has no approved change", lambda: rows(Release).update(revision=waiting())),
        ("fewer approvals than its policy", lambda: version(2).update(approvers=[])),
        ("keeps an approval of other content", lambda: rows(Approval, change__state="open").update(digest="0")),
    ],
    integrity.check_names: [
        ("notes does not hold its own name", lambda: rows(SkillName, name="notes").delete()),
        ("is not named as its latest version says", lambda: rows(Skill, name="archived").update(name="other")),
        ("the collection team does not hold", lambda: rows(CollectionName, name="team").delete()),
    ],
    integrity.check_placement: [
        ("notes is linked into its own home", lambda: rows(Skill, name="notes").update(home=showcase().get())),
        ("its collection is deleted", lambda: rows(Collection, name="team").update(deleted_at=NOW)),
        ("the audit log does not say so", lambda: rows(Link).update(skill=Skill.objects.get(name="withdrawn"))),
    ],
    integrity.check_withdrawals: [
        ("was withdrawn and never reinstated", lambda: rows(Withdrawal, revision__name="notes").delete()),
        ("withdrawn was withdrawn", lambda: rows(Publication).update(withdrawn_at=None)),
        ("archived was archived", lambda: rows(Publication).update(archived_at=None)),
        ("of outsider was revoked", lambda: rows(Token).update(revoked_at=None)),
    ],
    integrity.check_uses: [
        ("more reports of use than its totals count", lambda: rows(DailyUse).delete()),
        ("uses: by person", lambda: rows(DetailedUse).update(uses=2)),
        ("uses: ever", lambda: rows(RunningUse, agent="").update(ever=9)),
        ("uses: last 7 days, by agent", lambda: RunningUse.objects.exclude(agent="").update(last_7_days=3)),
        ("uses: last 24 hours", lambda: rows(Use).delete()),
    ],
    integrity.check_ratings: [
        ("notes has more ratings than its totals count", lambda: rows(DailyRating).delete()),
    ],
}


def waiting():
    return Change.objects.get(state="open").revision


def test_each_check_finds_its_damage_and_nothing_before(used):
    assert {*DAMAGE, integrity.check_structure, integrity.check_sequences} == set(integrity._CHECKS)
    assert list(find_faults(OPERATOR)) == []
    for check, planted in DAMAGE.items():
        for fault, plant in planted:
            with transaction.atomic():
                plant()
                assert fault in "\n".join(check())
                transaction.set_rollback(True)


def test_the_database_is_checked_in_its_own_terms(team):
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("PRAGMA ignore_check_constraints = ON")
            EventCounter.objects.update(id=2)
            cursor.execute("PRAGMA ignore_check_constraints = OFF")
            assert list(integrity.check_structure()) == ["SQLite: CHECK constraint failed in core_ledger"]
        else:
            cursor.execute("ALTER SEQUENCE accounts_user_id_seq RESTART")
            assert list(integrity.check_sequences()) == ["the sequence of accounts_user is behind its rows"]


def test_the_command_names_each_fault_and_fails(team, capsys):
    team.publish()
    call_command("verify")
    assert capsys.readouterr().out == "No fault found.\n"
    rows(SkillName).delete()
    with pytest.raises(CommandError, match="faults found: 1"):
        call_command("verify")
    assert capsys.readouterr().out == "notes does not hold its own name\n"
