import logging
import re

# A path may also turn up inside `?next=`, where its slashes are escaped.
_SLASH = "(?:/|%2F|%252F)"
_BEFORE_SECRET = "|".join(("t", "welcome", "join", f"reset{_SLASH}key", f"email{_SLASH}confirm"))
_SECRET = re.compile(
    rf"({_SLASH}(?:{_BEFORE_SECRET}){_SLASH})[^/\s]+|((?:[?&_]|%3F|%26)code(?:=|%3D))[^&\s]+|skn_\w+", re.IGNORECASE
)


class HideSecrets(logging.Filter):
    """Keeps the credentials that travel in addresses out of every log line."""

    def filter(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = _hidden(record.getMessage()), None
        if record.exc_info:
            record.exc_text = _hidden(logging.Formatter().formatException(record.exc_info))
        return True


def _hidden(text: str) -> str:
    return _SECRET.sub(r"\1\2[hidden]", text)
