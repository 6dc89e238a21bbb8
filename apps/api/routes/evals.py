from apps.api.endpoint import Endpoint
from apps.api.views import evals

ENDPOINTS: dict[str, type[Endpoint]] = {
    "changes/<uuid:id>/eval": evals.ChangeEval,
    "changes/<uuid:id>/eval/waiver": evals.EvalWaiver,
    "skills/<slug>/evals": evals.SkillRuns,
    "evals/<uuid:id>": evals.OneRun,
    "evals/<uuid:id>/transcripts": evals.Transcripts,
}
