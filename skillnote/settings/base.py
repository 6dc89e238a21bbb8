"""The main settings: Django itself, the database, caches, Celery, the API, search and the language model."""

import os
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

import django_stubs_ext
from csp.constants import NONCE
from django.core.exceptions import ImproperlyConfigured

from skillnote import environment
from skillnote.evals.config import ModelConfig, model_from_environment
from skillnote.evals.errors import NoModel
from skillnote.redis_url import parse_redis_url

django_stubs_ext.monkeypatch()

VERSION = version("skillnote")
DATA_DIR = environment.data_dir()
PUBLIC_URL = environment.public_url()
REDIS_URL = environment.text("REDIS_URL")
_redis = parse_redis_url(REDIS_URL) if REDIS_URL else None
LIMITS = environment.limits()
MAX_APPROVALS = 10
DEFAULT_APPROVALS = environment.whole_number("DEFAULT_APPROVALS", default=1, maximum=MAX_APPROVALS)
DESCRIPTION_BUDGET = environment.whole_number("DESCRIPTION_BUDGET", default=8000, maximum=10**9)

# A wheel carries the templates and static files inside the package; a checkout has them beside it.
_PACKAGE = Path(__file__).resolve().parents[1]
_ASSETS = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent

SECRET_KEY = environment.secret_key(DATA_DIR)
DEBUG = False
ROOT_URLCONF = "skillnote.urls"
USE_I18N = False
USE_TZ = True
TIME_ZONE = "UTC"

INSTALLED_APPS = [
    "apps.core",
    "apps.accounts",
    "apps.access",
    "apps.oauth",
    "apps.versioning",
    "apps.publishing",
    "apps.authoring",
    "apps.packaging",
    "apps.feedback",
    "apps.search",
    "apps.devices",
    "apps.imports",
    "apps.notifications",
    "apps.connector",
    "apps.evals",
    "apps.evolution",
    "apps.audit",
    "apps.operation",
    "apps.api",
    "apps.mcp",
    "apps.web",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "allauth",
    "allauth.account",
    "allauth.idp.oidc",
    "allauth.mfa",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.github",
    "allauth.socialaccount.providers.openid_connect",
    "django_htmx",
    "rest_framework",
]

MIDDLEWARE = [
    "apps.api.asgi.access_log.log_route_and_user",
    "apps.api.throttling.add_retry_after",
    "apps.api.middleware.token_in_path",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "apps.web.repeated_forms.repeated_form_middleware",
    "csp.middleware.CSPMiddleware",
    "apps.api.middleware.refuse_malformed_requests",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "apps.web.errors.return_to_form_middleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "apps.web.accounts.sign_in.second_factor_middleware",
]

DATABASES = {"default": environment.database(DATA_DIR)}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
_REDIS_CACHE = {"BACKEND": "apps.core.cache.RedisCache", "LOCATION": REDIS_URL}
_SQLITE_CACHE = {"BACKEND": "apps.core.cache.SQLiteCache", "LOCATION": str(DATA_DIR / "cache.db")}
CACHES = {
    "default": _REDIS_CACHE if REDIS_URL else _SQLITE_CACHE,
    "counters": {**_SQLITE_CACHE, "LOCATION": str(DATA_DIR / "counters.db")},
}

CELERY_BROKER_URL = _redis.queue_url if _redis else "files://localhost"
CELERY_BROKER_USE_SSL = _redis.tls if _redis else None
CELERY_BROKER_TRANSPORT = None if _redis else "skillnote.file_queue:Transport"
CELERY_BROKER_TRANSPORT_OPTIONS = _redis.queue_options if _redis else {"folder": str(DATA_DIR / "queue")}
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_TASK_IGNORE_RESULT = True
CELERY_TASK_PUBLISH_RETRY = False  # Beat wakes any job whose message was lost.
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False

# A template loads the tags in `apps/web/<feature>/tags.py` with `{% load <feature> %}`.
_FEATURES_WITH_TAGS = (
    "accounts",
    "analytics",
    "audit",
    "collections",
    "dependencies",
    "connector",
    "devices",
    "evals",
    "feedback",
    "imports",
    "lessons",
    "pilots",
    "site",
)
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSETS / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
            "builtins": ["apps.web.tags"],
            "libraries": {"diffs": "apps.web.diffs"} | {name: f"apps.web.{name}.tags" for name in _FEATURES_WITH_TAGS},
        },
    }
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [_ASSETS / "static"]
WHITENOISE_USE_FINDERS = True  # Serves from the installed package, with no collectstatic step.

_public_host = urlsplit(PUBLIC_URL).hostname or ""
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
ALLOWED_HOSTS += [f"[{_public_host}]" if ":" in _public_host else _public_host] if _public_host else []
ALLOWED_HOSTS += environment.allowed_hosts()
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL] if PUBLIC_URL else []
CSRF_COOKIE_SECURE = SESSION_COOKIE_SECURE = PUBLIC_URL.startswith("https://")
CSRF_FAILURE_VIEW = "apps.web.errors.csrf_failure"
DATA_UPLOAD_MAX_MEMORY_SIZE = LIMITS.request_bytes
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        "style-src": ["'self'", NONCE],  # The editor writes its own style sheet.
        "img-src": ["'self'", "data:"],
        "object-src": ["'none'"],
        "base-uri": ["'none'"],
        "form-action": ["'self'"],
        "frame-ancestors": ["'none'"],
    }
}

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "apps.api.authentication.TokenAuthentication",
        "apps.api.authentication.BrowserAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_PARSER_CLASSES": ["apps.api.json.BoundedJsonParser"],
    "DEFAULT_RENDERER_CLASSES": ["apps.api.json.OrjsonRenderer"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "apps.api.json.JsonOnlyNegotiation",
    "DEFAULT_METADATA_CLASS": None,
    "DEFAULT_SCHEMA_CLASS": "apps.api.schema.Schema",
    "EXCEPTION_HANDLER": "apps.api.errors.handle_exception",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "SkillNote",
    "DESCRIPTION": "A registry that reviews the skills that AI agents follow.",
    "VERSION": VERSION,
    "OAS_VERSION": "3.1.0",
    "SCHEMA_PATH_PREFIX": "/v1",
    "COMPONENT_SPLIT_PATCH": False,
    "POSTPROCESSING_HOOKS": [],
}

# How much one account may store before anyone has approved it.
MAX_UNAPPROVED_BYTES = environment.whole_number("MAX_UNAPPROVED_BYTES", default=2 * 1024**3, maximum=2**60)

# The language model that runs evals, and drafts lessons and proposals.
try:
    MODEL: ModelConfig | None = model_from_environment(os.environ)
except NoModel as error:
    raise ImproperlyConfigured(error.message) from error

EVENT_RETENTION_DAYS = environment.whole_number("EVENT_RETENTION_DAYS", default=90, maximum=36500)

# The shortest time between two automatic draftings for one skill, in seconds. With 0 there are none.
LESSON_INTERVAL = environment.whole_number("LESSON_INTERVAL", default=3600, maximum=365 * 86400)
PROPOSAL_INTERVAL = environment.whole_number("PROPOSAL_INTERVAL", default=86400, maximum=365 * 86400)

SEARCH_DIR = DATA_DIR / "search"
EMBEDDING_DOWNLOADS = DATA_DIR / "models"


def _embedding_model() -> str:
    """Return a folder or a name on the Hugging Face hub, or "" if search ranks by words alone."""
    model = environment.text("EMBEDDINGS")
    has_extra = all(map(find_spec, ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")))
    if model == "off" or not (model or has_extra):
        return ""
    if not has_extra:
        raise ImproperlyConfigured(
            "SKILLNOTE_EMBEDDINGS needs the extra: in SkillNote's source, pip install '.[embeddings]'"
        )
    return model or "Xenova/all-MiniLM-L6-v2"


EMBEDDING_MODEL = _embedding_model()
