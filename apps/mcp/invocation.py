"""Who may start a skill, by its frontmatter."""

from collections.abc import Mapping

from django.conf import settings

from apps.versioning.models import Revision
from apps.versioning.revisions import file_of
from skillnote.format.document import split_document
from skillnote.format.errors import FormatError
from skillnote.format.frontmatter import Value, parse_frontmatter
from skillnote.format.paths import SKILL_MD


def is_for_models(revision: Revision) -> bool:
    return _flag(revision, "disable-model-invocation") is not True


def is_for_users(revision: Revision) -> bool:
    return _flag(revision, "user-invocable") is not False


def argument_hint(revision: Revision) -> str:
    hint = _value(revision, "argument-hint")
    return f"[{', '.join(map(str, hint))}]" if isinstance(hint, list) else str(hint or "")


def _flag(revision: Revision, key: str) -> bool | None:
    """An author who wrote `"true"` or `yes` meant it, though YAML 1.2 reads both as text."""
    word = str(_value(revision, key)).strip().lower()
    return True if word in ("true", "yes", "on") else False if word in ("false", "no", "off") else None


def _value(revision: Revision, key: str) -> Value:
    return _values(revision).get(key) if key in revision.extra_frontmatter else None


def _values(revision: Revision) -> Mapping[str, Value]:
    try:
        return parse_frontmatter(revision.extra_frontmatter, settings.LIMITS).values
    except FormatError:  # It has an alias of the name or the description, which that column leaves out.
        head = split_document(file_of(revision, SKILL_MD).read().decode()).head
        return parse_frontmatter(head, settings.LIMITS).values
