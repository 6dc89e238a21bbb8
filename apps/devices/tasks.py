from apps.devices import actions
from skillnote.celery import every


@every(86400)
def forget_silent_devices() -> None:
    actions.forget_silent_devices()
