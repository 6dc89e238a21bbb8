from allauth.account import views as account
from django.urls import path
from django.views.decorators.http import require_safe
from django.views.generic import RedirectView

from apps.web.views import editor, review, skills, welcome

urlpatterns = [
    path("", require_safe(RedirectView.as_view(pattern_name="library"))),
    path("skills/", skills.library, name="library"),
    path("skills/<name>/", skills.skill, name="skill"),
    path("skills/<name>/edit/", editor.edit_skill, name="edit_skill"),
    path("skills/<name>/withdraw/", skills.withdraw, name="withdraw"),
    path("skills/<name>/reinstate/", skills.reinstate, name="reinstate"),
    # Not under /skills/, where any word may be a skill's name.
    path("new/", editor.new_skill, name="new_skill"),
    path("review/", review.queue, name="queue"),
    path("review/<uuid:change_id>/", review.change, name="change"),
    path("review/<uuid:change_id>/edit/", editor.edit_change, name="edit_change"),
    path("review/<uuid:change_id>/approve/", review.approve, name="approve"),
    path("review/<uuid:change_id>/reject/", review.reject, name="reject"),
    path("review/<uuid:change_id>/close/", review.close, name="close"),
    path("review/<uuid:change_id>/waive/", review.waive, name="waive"),
    path("review/<uuid:change_id>/rebase/", review.rebase, name="rebase"),
    path("welcome/<code>/", welcome.welcome, name="welcome"),
    path("accounts/login/", account.login, name="account_login"),
    path("accounts/logout/", account.logout, name="account_logout"),
    path("accounts/inactive/", account.account_inactive, name="account_inactive"),
    path("accounts/password/change/", account.password_change, name="account_change_password"),
]
