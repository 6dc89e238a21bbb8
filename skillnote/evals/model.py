"""The model client: retries, budgets, and replies that are JSON."""

import json
import random
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Self

import httpx2
from jsonschema import Draft202012Validator, ValidationError

from skillnote.evals.config import ModelConfig
from skillnote.evals.errors import Malformed, ModelError, Outage, OverBudget
from skillnote.evals.providers import PROVIDERS, Reply, Request
from skillnote.evals.text import json_in, parse_json, storable

FIRST_WAIT = 0.5
LONGEST_WAIT = 120
_CHARACTERS_A_TOKEN = 3  # On the safe side. Only for what a provider has not counted.
# These come as a 429 too, but no wait mends them.
_OUT_OF_CREDIT = ("insufficient_quota", "credit_balance_exhausted", "spend_limit")


class Allowance:
    """Asked before and after each request. The server's holds the day's budget, which all workers share."""

    def reserve(self, tokens: int) -> None:
        """Raise to keep the request from being sent."""

    def settle(self, reserved: int, used: int) -> None:
        """Replace what was reserved by what the request cost."""


class _Retry(Exception):
    def __init__(self, error: ModelError, after: float | None = None) -> None:
        self.error, self.after = error, after


class Model:
    """One run's use of the model, within one run's budget. All that goes wrong is a ModelError."""

    def __init__(self, config: ModelConfig, allowance: Allowance | None = None) -> None:
        self.config = config
        self.input_tokens = self.output_tokens = 0
        self._allowance = allowance or Allowance()
        self._provider = PROVIDERS[config.provider](config)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._provider.client.close()

    def ask_json(self, system: str, prompt: str, schema: Mapping[str, Any]) -> Any:
        """A reply that fits `schema`, which must be our own and never a user's. It is asked for twice at most."""
        system += f"\n\nReply with one JSON value and nothing else. It must fit this schema:\n{json.dumps(schema)}"
        for _ in range(2):
            reply = self.ask(Request(system, prompt, schema=schema))
            with suppress(ValueError, ValidationError, RecursionError):
                value = _storable_value(json_in(reply.text))
                Draft202012Validator(schema).validate(value)
                return value
        cause = "was cut short by SKILLNOTE_MODEL_REPLY_TOKENS" if reply.is_cut else "was not the JSON asked for"
        raise Malformed(f"The model's reply {cause}.")

    def ask(self, request: Request) -> Reply:
        """The SDKs' own retries are off: they would pass the budgets by, and can wait without limit."""
        body, tries = self._provider.body(request), 0
        while True:
            try:
                return self._try(body)
            except _Retry as retry:
                if tries == self.config.retries:
                    raise retry.error from None
                if (retry.after or 0) > LONGEST_WAIT:
                    raise Outage(f"{retry.error.message} It asks for a wait of {retry.after:,.0f} seconds.") from None
                backoff = min(FIRST_WAIT * 2**tries, LONGEST_WAIT / 4) * random.uniform(0.75, 1)
                time.sleep(retry.after or backoff)
                tries += 1

    def _try(self, body: dict[str, Any]) -> Reply:
        config, sdk = self.config, self._provider.sdk
        sent = len(json.dumps(body, ensure_ascii=False)) // _CHARACTERS_A_TOKEN
        reserved, before = sent + config.reply_tokens, self.input_tokens + self.output_tokens
        if before + reserved > config.run_tokens:
            raise OverBudget(f"The budget of {config.run_tokens:,} tokens a run is spent (SKILLNOTE_MODEL_RUN_TOKENS).")
        self._allowance.reserve(reserved)
        try:
            return self._read(self._provider.send(body), sent)
        except sdk.APIStatusError as error:
            raise self._failure(error.response) from None
        except sdk.APITimeoutError:
            self.input_tokens += sent  # It may have been read, and billed.
            text = f"The model gave no answer in {config.timeout} seconds (SKILLNOTE_MODEL_TIMEOUT)."
            raise _Retry(Outage(text)) from None
        except (sdk.APIConnectionError, httpx2.HTTPError):
            raise _Retry(Outage("The model's server could not be reached.")) from None
        finally:
            self._allowance.settle(reserved, self.input_tokens + self.output_tokens - before)

    def _read(self, response: httpx2.Response, sent: int) -> Reply:
        try:
            reply = self._provider.read(parse_json(response.text))
        except (LookupError, TypeError, AttributeError, ValueError):
            self.input_tokens += sent
            raise _Retry(
                Malformed(f"The model's server did not answer in the {self.config.provider} format.")
            ) from None
        self.input_tokens += reply.input_tokens or sent
        self.output_tokens += reply.output_tokens or len(reply.text) // _CHARACTERS_A_TOKEN
        if reply.text.strip() or reply.calls:
            return reply
        if reply.is_cut:
            raise Malformed("The model used up SKILLNOTE_MODEL_REPLY_TOKENS before it said anything.")
        raise _Retry(Malformed("The model's reply was empty."))

    def _failure(self, response: httpx2.Response) -> Exception:
        status = response.status_code
        if status in (401, 403):  # Its text may quote the key.
            return ModelError(f"The model's server answered {status}: check SKILLNOTE_MODEL_KEY.")
        text = f"The model's server answered {status}{self._explanation(response)}."
        is_passing = status in (408, 409, 429) or status >= 500
        is_final = response.headers.get("x-should-retry") == "false" or any(
            code in response.text for code in _OUT_OF_CREDIT
        )
        return _Retry(Outage(text), _asked_wait(response)) if is_passing and not is_final else ModelError(text)

    def _explanation(self, response: httpx2.Response) -> str:
        try:
            said = str(parse_json(response.text)["error"]["message"])
        except (LookupError, TypeError, ValueError):
            return ""
        return ": " + (said.replace(self.config.key, "[key]") if self.config.key else said)[:300].rstrip(".")


def _asked_wait(response: httpx2.Response) -> float | None:
    """Retry-After is seconds or a date. Both providers may send milliseconds too."""
    headers = response.headers
    readings: tuple[Callable[[], float], ...] = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
    )
    for read in readings:
        with suppress(KeyError, ValueError, OverflowError):
            if (seconds := read()) > 0:
                return seconds
    return None


def _storable_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {storable(key): _storable_value(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_storable_value(inner) for inner in value]
    return storable(value) if isinstance(value, str) else value
