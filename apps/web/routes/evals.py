from django.urls import path

from apps.web.views import evals, suites

urlpatterns = [
    path("skills/<name>/evals/", evals.skill_evals, name="skill_evals"),
    path("skills/<name>/evals/run/", evals.run_skill, name="run_skill_eval"),
    path("skills/<name>/evals/edit/", suites.edit_skill_suite, name="edit_suite"),
    path("review/<uuid:change_id>/eval/", evals.change_eval, name="change_eval"),
    path("review/<uuid:change_id>/eval/waive/", evals.waive, name="waive_eval"),
    path("review/<uuid:change_id>/eval/edit/", suites.edit_change_suite, name="edit_change_suite"),
    path("evals/<uuid:run_id>/", evals.run, name="eval_run"),
    path("evals/<uuid:run_id>/<case>/", evals.case, name="eval_case"),
]
