from django.urls import URLPattern, URLResolver, path
from django.views.decorators.http import require_safe
from django.views.generic import RedirectView

from apps.web.views import editor, skills

urlpatterns: list[URLPattern | URLResolver] = [
    path("", require_safe(RedirectView.as_view(pattern_name="library"))),
    path("skills/", skills.library, name="library"),
    path("skills/<name>/", skills.skill, name="skill"),
    path("skills/<name>/edit/", editor.edit_skill, name="edit_skill"),
    path("skills/<name>/withdraw/", skills.withdraw, name="withdraw"),
    path("skills/<name>/reinstate/", skills.reinstate, name="reinstate"),
    # Not under /skills/, where any word may be a skill's name.
    path("palette/", skills.palette, name="palette"),
    path("new/", editor.new_skill, name="new_skill"),
    path("review/<uuid:change_id>/edit/", editor.edit_change, name="edit_change"),
]
