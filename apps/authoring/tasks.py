from uuid import UUID

from apps.authoring.actions.scanning import rescan
from apps.authoring.checks import RESCAN_JOB
from apps.core.jobs import Run, job_handler


@job_handler(RESCAN_JOB)
def rescan_change(run: Run) -> dict[str, str]:
    run.progress(0, 1)
    status = rescan(UUID(run.job.payload["change"]))
    run.progress(1, 1)
    return {"scan": status}
