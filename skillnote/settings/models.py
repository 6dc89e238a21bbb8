"""The language model that runs evals and drafts lessons and proposals."""

import os

from django.core.exceptions import ImproperlyConfigured

from skillnote.evals.config import ModelConfig, model_from_environment
from skillnote.evals.errors import NoModel

try:
    MODEL: ModelConfig | None = model_from_environment(os.environ)
except NoModel as error:
    raise ImproperlyConfigured(error.message) from error
