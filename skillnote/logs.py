import logging
import re

_SECRET = re.compile(r"(?<=/t/)[^/\s]+|(?<=/welcome/)[^/\s]+|skn_\w+")


class HideSecrets(logging.Filter):
    """Keeps the credentials that travel in paths out of every log line."""

    def filter(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = _SECRET.sub("[hidden]", record.getMessage()), None
        return True
