"""Why a source could not be read. The codes are the original's, whatever the kind of source."""

from apps.core.errors import NotFound, Refusal, TooLarge


class Unparseable(Refusal):
    code = "INPUT_UNPARSEABLE"


class Unsupported(Refusal):
    code = "UNSUPPORTED_SOURCE_TYPE"


class Private(Refusal):
    status = 401
    code = "REPO_PRIVATE"


class Missing(NotFound):
    code = "REPO_NOT_FOUND"


class MissingRef(NotFound):
    code = "REF_NOT_FOUND"


class MissingFolder(NotFound):
    code = "SUBPATH_NOT_FOUND"


class Oversized(TooLarge):
    code = "REPO_TOO_LARGE"


class Damaged(Refusal):
    status = 502
    code = "UPSTREAM_INVALID"


class Unreachable(Refusal):
    status = 502
    code = "UPSTREAM_UNREACHABLE"


class TimedOut(Unreachable):
    status = 504
    code = "UPSTREAM_TIMEOUT"
