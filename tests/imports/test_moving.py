import uuid

import pytest
from django.core.management import CommandError, call_command
from django.test import Client

from apps.access.models import Collection
from apps.core.models import Event
from apps.feedback.models import Rating, Use
from apps.publishing.models import Version
from tests.cast import PASSWORD, Caller, Person, content_of, ok, refusal, stored_rows
from tests.imports.original import SyncScript, day, files_of, fill, move
from tests.samples import ATTACK, skill_md


def test_installation_moves_across_once(site, old, host):
    admin, body = Person("admin", is_admin=True), "New {}.\n"
    repository = host.add("skills", {f"{n}/SKILL.md": skill_md(n, body.format(n)) for n in ("plain", "forked")})
    notes, before = fill(old, repository.url), stored_rows()
    rehearsed = move(old, "--dry-run")
    assert stored_rows() == before
    printed = move(old)
    assert printed == rehearsed.replace("A dry run, so nothing was kept. It would move", "Moved")
    assert printed.endswith(
        "collections 4, skills 7, history 3, releases 6, sources 1, comments 2, ratings 2, uses 3\n"
    )
    for said in (
        "My Skill/v2: named my-skill-v2-2",
        "My Skill/v2: its extra frontmatter is dropped",
        "attack: blocked",
        "notes, snapshot 2: blocked",
        "notes 1.2.0: its bundle does not have the checksum",
        "notes 1.3.0: its bundle, ../old.db, is not in",
        "deleted-long-ago (1)",
        "complete_skill (1)",
        "`eval` events",
    ):
        assert said in printed

    live = {"notes": 4, "my-skill-v2": 1, "my-skill-v2-2": 1, "published": 1, "plain": 1, "forked": 1}
    assert admin.synced() == live
    detail = ok(admin.get("/v1/skills/notes"))
    assert (detail["content_md"], detail["extra_frontmatter"]) == ("Second.\n", "allowed-tools: [Read]")
    assert (detail["collections"], admin.body_of("published")) == (["docs", "only-in-array"], "1.10.0\n")
    history = Version.objects.filter(skill__name="notes").order_by("number")
    assert [version.created_at for version in history] == [day(0), day(2), day(5), day(6)]
    assert refusal(admin.post("/v1/skills/notes/content-versions/3/set-latest")) == (409, "REVIEW_REQUIRED")
    assert ok(admin.get(f"/v1/sync?pins=notes@sha256:{history[2].revision_id}"))["skills"] == []
    statuses = {each["version"]: each["status"] for each in ok(admin.get("/v1/skills/notes/versions"))}
    assert statuses == {"1.0.0": "active", "1.1.0": "disabled"}
    assert b"name: notes" in content_of(ok(admin.get("/v1/skills/notes/1.0.0/download")))
    assert [each["author"] for each in ok(admin.get("/v1/skills/notes/comments"))] == ["A teammate", "main"]
    assert sorted(Rating.objects.values_list("stars", "version")) == [(2, 2), (5, 4)]
    assert sorted(Use.objects.values_list("outcome", flat=True)) == ["", "", "failed"]

    policies = Event.objects.filter(kind="collection.updated", subject="docs").order_by("number")
    assert [event.data["changed"]["required_approvals"] for event in policies] == [[1, 0], [0, 1]]
    for collection in Collection.objects.all():
        assert (collection.required_approvals, collection.accepted_policy["required_approvals"]) == (1, 1)

    moved = stored_rows()
    assert move(old).endswith("skills 0, history 0, releases 0, sources 0, comments 0, ratings 0, uses 0\n")
    assert {label for label, count in stored_rows().items() if count != moved[label]} <= {"core.Event"}

    # The original stays in use for a while, and so does this site.
    (blocked,) = ok(admin.get("/v1/changes?state=blocked"))
    ok(admin.post(f"/v1/changes/{blocked['id']}/waivers", {"digest": blocked["digest"], "reason": "A sample."}))
    ok(admin.approve(blocked))
    ok(admin.approve(ok(admin.edit("Ours.\n", "my-skill-v2"), 202)["change"]))
    old.snapshot(notes, 4, "Newer.\n", 9)
    old.execute("UPDATE skills SET content_md = 'Newer.\n' WHERE slug IN ('notes', 'my-skill-v2')")
    assert "my-skill-v2: its newer content is left, since it has been edited here" in move(old)
    assert (admin.body_of("notes"), admin.body_of("my-skill-v2"), Use.objects.count()) == ("Newer.\n", "Ours.\n", 4)
    assert "Harmless" not in admin.body_of("attack")

    (source,) = ok(admin.get("/v1/import/sources"))
    changed = ok(admin.post(f"/v1/import/sources/{source['id']}/refresh", {"mode": "apply"}))["changed"]
    assert {each["name"]: each["outcome"] for each in changed} == {"plain": "proposed", "forked": "blocked"}


def test_site_without_an_admin_and_a_database_that_is_not_the_originals(site, old, tmp_path):
    old.skill("notes", "Text.\n", ["docs", "more"])
    assert "the service account skillnote-import owns" in move(old, fails=False)
    old.skill("attack", ATTACK, ["docs"])
    assert "Not placed" not in move(old)
    assert Person("admin", is_admin=True).synced("more") == {"notes": 1}
    old.execute("DROP TABLE skills")
    for url, cause in (
        (old.url, "no `skills` table"),
        (f"sqlite:///{tmp_path}/none.db", "opened"),
        ("mysql://a", "start"),
    ):
        with pytest.raises(CommandError, match=cause):
            call_command("import_skillnote", url)


def test_teammate_who_follows_the_manual_keeps_every_skill(site, old):
    old.skill("notes", "Notes.\n", ["docs"])
    old.skill("deploy", "Deploy.\n", ["ops.prod", "docs"])
    old.skill("loose", "Loose.\n", [])
    old.skill("attack", ATTACK, ["ops.prod"])
    everything = SyncScript({"notes", "deploy", "loose", "attack"})
    one_project = SyncScript({"deploy", "attack"}, "ops.prod")

    admin = Person("admin", is_admin=True)
    assert "Everyone with an account receives:\n  docs\n  ops-prod\n  unsorted\n" in move(old)
    (blocked,) = ok(admin.get("/v1/changes?state=blocked"))
    ok(admin.post(f"/v1/changes/{blocked['id']}/waivers", {"digest": blocked["digest"], "reason": "A sample."}))
    ok(admin.approve(blocked))
    move(old, fails=False)
    teammate, link = Caller(client=Client()), ok(admin.browser.post("/v1/invitations", {}), 201)["link"]
    teammate.form(link, {"username": "teammate", "password": PASSWORD, "again": PASSWORD})
    token = ok(teammate.post("/v1/tokens", {"scopes": ["read", "feedback"]}), 201)["token"]

    assert everything.run(token) == {"notes", "deploy", "loose", "attack"}
    assert one_project.run(token) == {"deploy", "attack"}
    assert set(Caller(token).synced()) == everything.slugs


def test_collection_that_was_here_is_named_and_opened_only_when_asked(team, old):
    team.publish("ours")
    old.add("collections", name="team", published_to_claude_ai=True)
    old.skill("notes", "Notes.\n", ["team"])
    old.skill("quiet", "Quiet.\n", ["closed"])
    printed = move(old, "--visibility", "private", fails=False)
    assert "run this again with --share:\n  closed\n  team\n" in printed
    assert "collection team: not published to claude.ai" in printed
    assert not ok(team.owner.get("/v1/collections/team"))["published_to_claude_ai"]
    move(old, fails=False)
    assert team.outsider.synced("team,closed") == {}
    assert "--share" not in move(old, "--share", fails=False)
    assert set(team.outsider.synced()) == {"ours", "notes", "quiet"}


def test_text_is_live_together_with_the_files_of_its_release(site, old):
    admin, skill = Person("admin", is_admin=True), old.skill("charts", "Run draw.py.\n", ["docs"])
    for version, status, file in (
        ("1.0.0", "active", "old.py"),
        ("1.1.0", "active", "draw.py"),
        ("2.0.0", "disabled", "x"),
    ):
        old.release(skill, version, {"SKILL.md": skill_md("charts", version), file: "pass\n"}, status)
    assert "give --bundles" in move(old, bundles=False)
    assert "live together with the other files of 1.1.0" in move(old, fails=False)
    assert (admin.body_of("charts"), files_of(admin, "charts")) == ("Run draw.py.\n", ["SKILL.md", "draw.py"])

    old.execute("UPDATE skills SET content_md = 'Newer.'")
    move(old, fails=False, bundles=False)
    assert (admin.body_of("charts"), files_of(admin, "charts")) == ("Newer.", ["SKILL.md", "draw.py"])


def test_ids_old_names_switches_and_links_to_tasks_are_kept(site, old):
    admin, task = Person("admin", is_admin=True), uuid.uuid4()
    old.add("collections", name="docs", published_to_claude_ai=True)
    old.add("collections", name="ops", published_to_claude_ai=False)
    skill = old.skill("db_migrate", "Migrate.\n", ["docs"], name="ns:migrate", claude_ai_sync_enabled=False)
    old.release(skill, "1.0.0", {"SKILL.md": skill_md("db_migrate")})
    old.skill("db-migrate", "Another.\n", ["docs"], claude_ai_sync_enabled=True)
    old.add("comments", skill_id=skill, author="main", body="Fine.", linked_usage_id=task)
    move(old, fails=False)

    for name in ("db_migrate", "ns:migrate", "db-migrate-2"):
        detail = ok(admin.get(f"/v1/skills/{name}"))
        assert (detail["id"], detail["slug"], detail["claude_ai_sync_enabled"]) == (str(skill), "db-migrate-2", False)
        ok(admin.get(f"/v1/skills/{name}/files/SKILL.md"))
    assert ok(admin.get("/v1/skills/db-migrate"))["claude_ai_sync_enabled"]
    ok(admin.get("/v1/skills/db_migrate/1.0.0/download"))
    ok(admin.post("/v1/hooks/skill-used", {"skill_slug": "skillnote-db_migrate"}), 202)
    assert [use.skill_id for use in Use.objects.all()] == [skill]
    assert [row["slug"] for row in ok(admin.get("/v1/analytics/skill-calls?skill=ns:migrate"))] == ["db-migrate-2"]
    assert [each["linked_usage_id"] for each in ok(admin.get("/v1/skills/db_migrate/comments"))] == [str(task)]
    assert [each["name"] for each in ok(admin.get("/v1/collections?published=true"))] == ["docs"]
