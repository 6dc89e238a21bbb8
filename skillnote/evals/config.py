"""Reads the model's settings, from `SKILLNOTE_*` variables only, and works out which service its URL points to."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from urllib.parse import parse_qsl, urlsplit

from skillnote.evals.errors import NoModel

OFFICIAL_URLS = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}
NO_MODEL = "No model is set: SKILLNOTE_MODEL_PROVIDER and SKILLNOTE_MODEL_NAME name one."
MAX_REPEATS = 20

# The setting, minimum and maximum for each numeric field.
_NUMBERS = {
    "timeout": ("MODEL_TIMEOUT", 1, 3600),
    "retries": ("MODEL_RETRIES", 0, 10),
    "reply_tokens": ("MODEL_REPLY_TOKENS", 1, 128_000),
    "run_tokens": ("MODEL_RUN_TOKENS", 0, 10**12),
    "day_tokens": ("MODEL_DAY_TOKENS", 0, 10**12),
    "repeats": ("EVAL_REPEATS", 1, MAX_REPEATS),
}
OPENAI_HOST = "api.openai.com"
_AZURE_DOMAINS = (".azure.com", ".azure.us", ".azure.cn")


@dataclass(frozen=True)
class ModelConfig:
    provider: str
    name: str
    url: str
    key: str = field(default="", repr=False)
    timeout: int = 120
    retries: int = 4
    reply_tokens: int = 4096
    run_tokens: int = 1_000_000
    day_tokens: int = 10_000_000
    repeats: int = 3

    @property
    def identity(self) -> str:
        """Return a hash of the settings that affect results. A stored result is valid while this stays the same."""
        parts = (self.provider, self.url, self.name, self.reply_tokens, self.repeats)
        return hashlib.sha256(repr(parts).encode()).hexdigest()


def model_from_environment(environment: Mapping[str, str]) -> ModelConfig | None:
    """Return None if no provider is set. Raise NoModel for settings that name a model but cannot work."""

    def text(name: str) -> str:
        return environment.get(f"SKILLNOTE_{name}", "").strip()

    provider, name, key = text("MODEL_PROVIDER").lower(), text("MODEL_NAME"), text("MODEL_KEY")
    if not provider:
        return None
    if provider not in OFFICIAL_URLS:
        raise NoModel(f"SKILLNOTE_MODEL_PROVIDER must be openai or anthropic, not {provider!r}")
    if not 0 < len(name) <= 200:
        raise NoModel("SKILLNOTE_MODEL_NAME must name the model, in at most 200 characters")
    if not (key.isascii() and key.isprintable()):
        raise NoModel("SKILLNOTE_MODEL_KEY holds a character that no key has")
    if not (key or text("MODEL_URL")):
        raise NoModel(f"{provider} needs SKILLNOTE_MODEL_KEY, or SKILLNOTE_MODEL_URL for a server of your own")
    if not find_spec(provider):
        raise NoModel("SKILLNOTE_MODEL_PROVIDER needs the extra: in SkillNote's source, pip install '.[models]'")
    numbers = {attribute: _read_number(environment, attribute) for attribute in _NUMBERS}
    return ModelConfig(provider, name, _checked_url(text("MODEL_URL") or OFFICIAL_URLS[provider]), key, **numbers)


def repeats_from_environment(environment: Mapping[str, str]) -> int:
    return _read_number(environment, "repeats")


def _read_number(environment: Mapping[str, str], attribute: str) -> int:
    setting, minimum, maximum = _NUMBERS[attribute]
    value = environment.get(f"SKILLNOTE_{setting}", "").strip()
    if not value:
        return int(getattr(ModelConfig, attribute))
    if not (value.isdecimal() and len(value) < 20 and minimum <= int(value) <= maximum):
        raise NoModel(f"SKILLNOTE_{setting} must be a whole number from {minimum} to {maximum}, not {value!r}")
    return int(value)


def _checked_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise NoModel("SKILLNOTE_MODEL_URL must start with http:// or https:// and name a host")
    return url.rstrip("/")


@dataclass(frozen=True)
class Endpoint:
    base_url: str  # The SDKs append a route to this as text, so it must have no query.
    query: dict[str, str]
    uses_responses: bool
    is_azure: bool
    is_dated_azure: bool  # Azure's API before v1, which takes its key in a header of its own.


def parse_endpoint(url: str) -> Endpoint:
    """The URL may end in its route, as the one that Azure's portal shows does. That route then chooses the API."""
    parts = urlsplit(url)
    host, path = parts.hostname or "", parts.path.rstrip("/")
    query = dict(parse_qsl(parts.query, keep_blank_values=True))
    route = next((route for route in ("/responses", "/chat/completions") if path.endswith(route)), "")
    is_openai = f".{host}".endswith(f".{OPENAI_HOST}")  # Each region has a subdomain.
    is_dated_azure = "api-version" in query and "/openai/v1" not in path
    return Endpoint(
        base_url=f"{parts.scheme}://{parts.netloc}{path.removesuffix(route)}",
        query=query,
        uses_responses=route == "/responses" or (is_openai and not route),
        is_azure=is_dated_azure or host.endswith(_AZURE_DOMAINS),
        is_dated_azure=is_dated_azure,
    )
