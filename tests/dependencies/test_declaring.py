"""How `metadata.requires` is read and stored."""

from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection

from apps.versioning.models import Requirement
from apps.versioning.storage import store_revision
from skillnote.format.lint import lint
from skillnote.format.skill import load_files
from skillnote.format.tree import File
from tests.samples import content, plugin_files, skill_md


def declaring(value):
    return content(extra=f"metadata:\n  requires: {value}\n")


def plugin_with_needs():
    files = plugin_files() | {
        "skills/notes/SKILL.md": skill_md("notes", extra="metadata: {requires: [review, 'kit:review', base]}\n"),
        "skills/review/SKILL.md": skill_md("review", extra="metadata: {requires: base style@^2}\n"),
    }
    return load_files([File.from_bytes(path, text.encode()) for path, text in files.items()])


@pytest.mark.parametrize(
    "value",
    [
        "[base, style@^1.2]",
        "\n    - style@^1.2\n    - base",
        "base style@^1.2",
        "base,style@^1.2,",
        '" Base ,\\u00a0STYLE @ ^1.2 "',
        "|\r\n    base\r\n    style@^1.2",
        "base:review, base@*, style:tone@^1.2, notes",
    ],
)
def test_each_way_to_write_them_gives_the_same_requirements(value):
    skill = declaring(value)
    assert [str(need) for need in skill.requires] == ["base", "style@^1.2"]
    assert "requires" not in [message.code for message in lint(skill)]


@pytest.mark.parametrize(
    "value", ["{bins: [uv]}", "git and jq", "Node 18", "Python 3.11+, git", "[numpy, 'python>=3.8']", "true", "base@"]
)
def test_a_value_that_means_something_else_is_ignored_with_a_warning(value):
    skill = declaring(value)
    assert skill.requires == ()
    assert [message.line for message in lint(skill) if message.code == "requires"] == [4]


def test_names_of_one_letter_are_no_sentence():
    assert [need.name for need in declaring("a b c").requires] == ["a", "b", "c"]


@pytest.mark.django_db
def test_the_migration_finds_what_storing_a_revision_records():
    aliased = content(description="&text Takes notes.", extra="metadata: {about: *text, requires: base@1.0.0-RC1}\n")
    for stored in (aliased, declaring("{bins: [uv]}"), plugin_with_needs()):
        store_revision(stored)
    rows = Requirement.objects.values_list("revision__name", "name", "pin")
    expected = {("notes", "base", "1.0.0-RC1"), ("kit", "base", ""), ("kit", "style", "^2")}
    assert set(rows.all()) == expected

    Requirement.objects.all().delete()
    import_module("apps.versioning.migrations.0006_requirements").fill_in(apps, SimpleNamespace(connection=connection))
    assert set(rows.all()) == expected
