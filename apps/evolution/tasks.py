from apps.evolution import actions
from skillnote.celery import every


@every(3600)
def check_lately_rated() -> None:
    actions.check_lately_rated()
