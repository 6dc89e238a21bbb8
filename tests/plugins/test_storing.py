"""A plugin is stored, approved and listed for sync as a skill is."""

from apps.versioning.models import Revision
from tests.samples import plugin_files


def test_an_approved_plugin_is_one_item_with_its_skills_inside(team):
    team.publish_plugin(plugin_files())

    assert team.reader.synced("team") == {"kit": 1}
    revision = Revision.objects.get()
    assert (revision.kind, revision.file_count) == ("plugin", 6)
    assert sorted(revision.plugin_skills.values_list("name", flat=True)) == ["notes", "review"]
