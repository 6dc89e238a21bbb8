"""The model client. It retries, keeps to token budgets, parses JSON replies, and rejects unfinished replies."""

import json
import random
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Self

import httpx2
from jsonschema import Draft202012Validator, ValidationError

from skillnote.evals.config import ModelConfig
from skillnote.evals.errors import CutOff, Filtered, Malformed, ModelError, Outage, RunBudgetSpent
from skillnote.evals.providers import Reply, Request, provider_for
from skillnote.evals.text import extract_json, parse_json, storable_json

# Some compatible servers give no reason at all.
_FINISHED = {"", "stop", "stop_sequence", "end_turn", "eos", "eos_token", "complete", "completed"}
_FINISHED |= {"tool_calls", "tool_call", "tool_use", "function_call"}
_AT_REPLY_LIMIT = {"length", "max_tokens", "max_output_tokens"}
_AT_CONTEXT_LIMIT = {"model_context_window_exceeded", "model_length"}
_INTERRUPTED = {"insufficient_system_resource", "abort", "aborted", "error", "server_error", "rate_limit_exceeded"}
FILTERED = {"refusal", "content_filter", "safety", "recitation", "prohibited_content", "sensitive"}
FILTERED |= {"content_policy_violation", "invalid_prompt", "bio_policy", "misalignment_policy_violation"}
FIRST_WAIT = 0.5
MAX_WAIT = 120
_CHARACTERS_A_TOKEN = 3  # A cautious estimate, used only for text that the provider has not counted.
# These come as a 429 too, but no wait mends them.
_OUT_OF_CREDIT = ("insufficient_quota", "credit_balance_exhausted", "spend_limit")


def ending_error(reason: str, config: ModelConfig) -> ModelError | None:
    """Return None if the reply finished. An unknown stop reason counts as unfinished, so it is never scored."""
    kind = reason.partition(":")[0].lower()  # Gemini adds a detail, as in "content_filter: RECITATION".
    if kind in _FINISHED:
        return None
    if kind in _AT_REPLY_LIMIT:
        return CutOff(
            f"The model's reply was cut off at {config.reply_tokens:,} tokens, which include its reasoning. "
            "Raise SKILLNOTE_MODEL_REPLY_TOKENS."
        )
    if kind in _AT_CONTEXT_LIMIT:
        return ModelError(
            "The model's reply was cut off, as its context window was full. "
            "Shorten the skill or the files that it reads, or choose a larger model with SKILLNOTE_MODEL_NAME."
        )
    if kind in FILTERED:
        return filtered_error(reason)
    text = f"The model's server ended the reply before it was finished ({reason[:60]}). Try again later."
    return Outage(text) if kind in _INTERRUPTED else Malformed(text)


def filtered_error(reason: str) -> Filtered:
    return Filtered(
        f"The model refused to answer, or its provider filtered the answer ({reason[:60]}). "
        "Reword the request, change the provider's content filter, or choose another model with SKILLNOTE_MODEL_NAME."
    )


class Allowance:
    """Hooks that run before and after each request. The server's subclass enforces the shared daily budget."""

    def reserve(self, tokens: int) -> None:
        """Raise to keep the request from being sent."""

    def record_use(self, reserved: int, used: int) -> None:
        """Replace what was reserved by what the request cost."""


class _Retry(Exception):
    def __init__(self, error: ModelError, after: float | None = None) -> None:
        self.error, self.after = error, after


class _RetryAdapted(Exception):
    """The server refused a parameter, and the provider will now leave it out."""


class Model:
    """The model client for one run, with that run's budget. Every failure is raised as a ModelError."""

    def __init__(self, config: ModelConfig, allowance: Allowance | None = None) -> None:
        self.config = config
        self.input_tokens = self.output_tokens = 0
        self._allowance = allowance or Allowance()
        self._provider = provider_for(config)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._provider.client.close()

    def ask_json(self, system: str, prompt: str, schema: Mapping[str, Any]) -> Any:
        """Return a reply that fits `schema`, asking at most twice. The schema must be our own, never a user's."""
        system += f"\n\nReply with one JSON value and nothing else. It must fit this schema:\n{json.dumps(schema)}"
        for _ in range(2):
            reply = self.ask(Request(system, prompt, schema=schema))
            with suppress(ValueError, ValidationError, RecursionError):
                value = storable_json(extract_json(reply.text))
                Draft202012Validator(schema).validate(value)
                return value
        raise Malformed("The model's reply was not the JSON asked for.")

    def ask(self, request: Request) -> Reply:
        """Return a finished reply. Raise if it was cut off, filtered or refused.

        The SDKs' own retries are off, because they would bypass the budgets and can wait without limit.
        """
        tries = 0
        while True:
            try:
                return self._try(request)
            except _RetryAdapted:
                continue
            except _Retry as retry:
                if tries == self.config.retries:
                    raise retry.error from None
                if (retry.after or 0) > MAX_WAIT:
                    raise Outage(f"{retry.error.message} It asks for a wait of {retry.after:,.0f} seconds.") from None
                backoff = min(FIRST_WAIT * 2**tries, MAX_WAIT / 4) * random.uniform(0.75, 1)
                time.sleep(retry.after or backoff)
                tries += 1

    def _try(self, request: Request) -> Reply:
        config, sdk, body = self.config, self._provider.sdk, self._provider.body(request)
        sent = len(json.dumps(body, ensure_ascii=False)) // _CHARACTERS_A_TOKEN
        reserved, before = sent + config.reply_tokens, self.input_tokens + self.output_tokens
        if before + reserved > config.run_tokens:
            text = f"The budget of {config.run_tokens:,} tokens a run is spent (SKILLNOTE_MODEL_RUN_TOKENS)."
            raise RunBudgetSpent(text)
        self._allowance.reserve(reserved)
        try:
            return self._read(self._provider.send(body), sent)
        except sdk.APIStatusError as error:
            raise self._failure(error.response, request) from None
        except sdk.APITimeoutError:
            self.input_tokens += sent  # It may have been read, and billed.
            text = f"The model gave no answer in {config.timeout} seconds (SKILLNOTE_MODEL_TIMEOUT)."
            raise _Retry(Outage(text)) from None
        except (sdk.APIConnectionError, httpx2.HTTPError):
            raise _Retry(Outage("The model's server could not be reached.")) from None
        finally:
            self._allowance.record_use(reserved, self.input_tokens + self.output_tokens - before)

    def _read(self, response: httpx2.Response, sent: int) -> Reply:
        try:
            reply = self._provider.read(parse_json(response.text))
        except (LookupError, TypeError, AttributeError, ValueError, RecursionError):
            self.input_tokens += sent
            text = f"The model's server did not answer in the {self.config.provider} format."
            raise _Retry(Malformed(text)) from None
        self.input_tokens += reply.input_tokens or sent
        self.output_tokens += reply.output_tokens or len(reply.text) // _CHARACTERS_A_TOKEN
        if error := ending_error(reply.stop_reason, self.config):
            raise _Retry(error) if isinstance(error, Outage | Malformed) else error
        if reply.text.strip() or reply.calls:
            return reply
        raise _Retry(Malformed("The model's reply was empty."))

    def _failure(self, response: httpx2.Response, request: Request) -> Exception:
        status = response.status_code
        if status in (401, 403):  # Its text may quote the key.
            return ModelError(f"The model's server answered {status}: check SKILLNOTE_MODEL_KEY.")
        code, message = _parse_error(response)
        if status in (400, 422):
            if code in FILTERED:
                return filtered_error(code)
            if adapted := self._provider.adapt(response.text, request):
                self._provider = adapted
                return _RetryAdapted()
        message = (message.replace(self.config.key, "[key]") if self.config.key else message)[:300].rstrip(".")
        text = f"The model's server answered {status}{': ' if message else ''}{message}."
        if self._provider.endpoint.is_dated_azure and "/v1/responses" in message:
            text += (
                " End SKILLNOTE_MODEL_URL in /openai/v1, with no query, and give the deployment as the model's name."
            )
        is_temporary = status in (408, 409, 429) or status >= 500
        is_out_of_credit = any(code in response.text for code in _OUT_OF_CREDIT)
        is_final = is_out_of_credit or response.headers.get("x-should-retry") == "false"
        return _Retry(Outage(text), _retry_after(response)) if is_temporary and not is_final else ModelError(text)


def _parse_error(response: httpx2.Response) -> tuple[str, str]:
    """Return the error's code and message. Gemini wraps it in a list, and some servers send it bare or as text."""
    try:
        body = parse_json(response.text)
        body = body[0] if isinstance(body, list) else body
        error = body.get("error", body)
        return ("", error) if isinstance(error, str) else (str(error.get("code")), str(error.get("message") or ""))
    except (LookupError, AttributeError, ValueError):
        return "", ""


def _retry_after(response: httpx2.Response) -> float | None:
    """Retry-After is seconds or a date. Both providers may send milliseconds too, and Gemini uses the body."""
    headers = response.headers
    parsers: tuple[Callable[[], float], ...] = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
        lambda: float(re.findall(r'"retryDelay":\s*"([\d.]+)s"', response.text)[0]),
    )
    for read in parsers:
        with suppress(LookupError, ValueError, OverflowError):
            if (seconds := read()) > 0:
                return seconds
    return None
