import os
from collections.abc import Callable

from celery import Celery

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "skillnote.settings")

app = Celery("skillnote")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.set_default()

# Celery has no type annotations; this gives its decorator some.
task: Callable[[Callable[..., None]], Callable[..., None]] = app.task
