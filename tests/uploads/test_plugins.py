"""The upload page asks before it splits a plugin."""

from django.core.files.uploadedfile import SimpleUploadedFile

from apps.versioning.models import Skill
from tests.samples import make_zip, plugin_files


def test_the_page_says_what_would_be_left_behind_and_takes_either_answer(team):
    def upload(**answer):
        fields = {"collection": "team", "files": SimpleUploadedFile("kit.zip", make_zip(plugin_files())), **answer}
        page = team.editor.browser.form("/upload/", fields, headers={"HX-Request": "true"}).text
        return page, set(Skill.objects.values_list("name", flat=True))

    page, names = upload()
    assert "subagents (checker); hooks (SessionStart); commands (ship)" in page
    assert names == set()
    assert upload(plugins="on")[1] == {"kit"}
    assert upload(only_skills="on")[1] == {"kit", "notes", "review"}
