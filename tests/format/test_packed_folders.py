"""A ZIP that the browser uploads loses the same files as its folder would in a push."""

import io

import pytest

from skillnote.format import ignored
from skillnote.format.find import DiskSearch, find_in_file, find_skills
from tests.samples import make_zip, skill_md, write_tree

SKILL = skill_md("notes")
TREES = [
    {"SKILL.md": SKILL, ".gitignore": "*\n", "a.md": "x"},
    {"SKILL.md": SKILL, ".gitignore": "/top\n*.log\n!é.log", "top": "x", "a/top": "x", "a/b.log": "x", "é.log": "x"},
    {"SKILL.md": SKILL, "env/pyvenv.cfg": "x", "out/CACHEDIR.TAG": "x", ".env.local": "x", ".env.example": "x"},
    {".gitignore": "old/\n*.tmp", "a/SKILL.md": SKILL, "a/x.tmp": "x", "old/b/SKILL.md": SKILL},
    {"a/SKILL.md": SKILL, "a/b/.gitignore": "c", "a/b/c": "x", "a/c": "x", "node_modules/d/SKILL.md": SKILL},
]


def outcome(found, search):
    skills = [([file.path for file in each.files], list(map(str, each.messages)), each.error) for each in found]
    return skills, [message.text for message in search.skipped]


@pytest.mark.parametrize("tree", TREES)
def test_archive_and_folder_lose_the_same_files(tree, tmp_path):
    on_disk = DiskSearch()
    with find_skills([str(write_tree(tmp_path / "mine", tree))], search=on_disk) as found:
        expected = outcome(found, on_disk)
    for prefix in ("", "mine/"):
        archive, search = make_zip({prefix + path: text for path, text in tree.items()}), DiskSearch()
        assert outcome(find_in_file("mine.zip", io.BytesIO(archive), search=search, as_folder=True), search) == expected


@pytest.mark.parametrize("limit", ["MAX_ARCHIVE_RULE_BYTES", "MAX_ARCHIVE_COMPARISONS"])
def test_rules_that_would_cost_too_much_refuse_the_skill(limit, monkeypatch):
    monkeypatch.setattr(ignored, limit, 3)
    archive = make_zip({"SKILL.md": SKILL, ".gitignore": "a\nb\nc\nd\n"})
    (found,) = find_in_file("notes.zip", io.BytesIO(archive), as_folder=True)
    assert "too many rules" in str(found.error)
