"""Repair a broken SKILL.md where the author can have meant only one thing. Valid text is never changed.

`repair` fixes the encoding, the YAML syntax, the keys and the name, in that order.
"""

import codecs
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from skillnote.format.document import IDENTITY_KEYS, Document, split_document, without_entries, yaml_quote
from skillnote.format.errors import FormatError, Message, printable
from skillnote.format.frontmatter import (
    FIRST_LINE,
    MIXED_INDENT,
    NOT_YAML,
    Frontmatter,
    YamlSyntaxError,
    parse_frontmatter,
)
from skillnote.format.limits import DEFAULT_LIMITS, Limits
from skillnote.format.paths import MAX_NAME_CHARS, SKILL_MD, is_skill_name, repair_name

# Each check runs the parser. Frontmatter that a person wrote never needs more than this.
MAX_CHECKS = 200

# These keys hold text. Under any other key, `a: b` may be a mapping that lost its indent.
_TEXT_KEYS = (
    r"name|(?:\w+[_-])?description|argument-hint|when[_-]to[_-]use|compatibility|license|title|author|summary"
    r"|command|prompt"
)
_TOOL_KEYS = "(?:dis)?allowed-tools"
_KNOWN_KEYS = (
    f"{_TEXT_KEYS}|{_TOOL_KEYS}|version|model|effort|context|agent|paths|globs|tags|metadata|hooks"
    "|user-invocable|disable-model-invocation"
)
_MISSING_SPACE = re.compile(rf"^({_KNOWN_KEYS})(?::\u00a0|\uff1a[ ]?|:(?=\S))", re.M | re.I)
_STRAY_INDENT = re.compile(r"\A[ ]+(?=name:.*\n\S)|(?P<name>^name:[ ]+[\w\"'].*\n)[ ]+(?=description:)", re.M)
_ODD_INDENT = re.compile("^(?:\t|[ ]*[\u00a0\u3000])[ \t\u00a0\u3000]*", re.M)
_ENTRY = re.compile(r"(?P<lead>[ ]*(?:-[ ]+)*)(?:(?P<key>[\w-]+):(?:[ \t]+|$))?(?P<value>.*)")
_INNER_KEY = re.compile(r"[a-z][\w-]*:(?:\s|$)")
_NOT_A_WRAPPED_LINE = re.compile(rf"\s|$|[-#<=>\]}}.]|[^:]*:(?:\s|$)|[\w-]+\s*=|(?:{_KNOWN_KEYS})\b")
_SURELY_PLAIN = re.compile(r"\w(?:[^:]|:\S)*")
_COMMENT = re.compile(r"(?<![ \t])[ \t]+#.*")
_QUOTED = r""""[^"]*"|'[^']*'"""
_LIST_ITEM = re.compile(rf"(?:{_QUOTED}|\([^()]*\)|\{{[^{{}}]*\}}|[^,])+")
# This matches a file glob, or a word whose first character YAML reserves without giving it a meaning.
_NO_YAML_READING = re.compile(r"[@`%]|\*(?![\w-]+$)|!(?!!)[^\s*/]*[*/]|(?:\{[^{}:]*\}|\[[^\[\]]*\])[^\s,]")

# UTF-32's little-endian mark starts with UTF-16's, so it is tried first.
BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "UTF-32"),
    (codecs.BOM_UTF32_BE, "UTF-32"),
    (codecs.BOM_UTF16_LE, "UTF-16"),
    (codecs.BOM_UTF16_BE, "UTF-16"),
)


@dataclass(frozen=True)
class NameRepair:
    """Records how a skill got a name that its author did not write."""

    written: str  # This is the name that the author wrote, or "".
    source: str  # `name` was made from this: the written name, or the name of the folder or file.
    name: str

    @property
    def text(self) -> str:
        """The message about the repair. Do not reword it: it is stored, to recognise later pushes of the skill."""
        if self.source == self.written:
            return f'changed the name "{self.written}" to {self.name}: names are a-z, 0-9 and hyphens'
        cause = (
            f'the name "{self.written}" has no spelling in a-z and 0-9' if self.written else "no usable name was given"
        )
        source = "" if self.source == self.name else f', "{self.source}"'
        return f"{cause}; took the name {self.name} from its folder or file{source}"

    def is_among(self, messages: Iterable[str]) -> bool:
        """Return whether a change with these messages was named by this repair, or simply after its folder."""
        texts = {self.text} if self.source == self.written else {self.text, NameRepair("", self.name, self.name).text}
        return any(message.endswith(printable(text)) for message in messages for text in texts)


@dataclass(frozen=True)
class RepairResult:
    document: Document
    frontmatter: Frontmatter
    name: str
    description: str
    messages: tuple[Message, ...]
    name_repair: NameRepair | None

    @property
    def content(self) -> bytes:
        return self.document.text.encode()


def repair(content: bytes, fallback_name: str = "", limits: Limits = DEFAULT_LIMITS) -> RepairResult:
    """Parse a SKILL.md, repairing what is unambiguous. Raise FormatError, and no other error, for the rest."""
    limits.check("skill_md_bytes", len(content), "the file is too large", SKILL_MD)
    messages: list[Message] = []
    document, first = parse_document(decode_document(content, messages), limits, messages)

    def parse(head: str) -> Frontmatter:
        return first if head == first.text else parse_frontmatter(head, limits)  # Most frontmatter needs no repair.

    document = _repair_keys(document, first, messages)
    document, name_repair = _repair_skill_name(document, parse(document.head), fallback_name, limits, messages)
    frontmatter = parse(document.head)
    name = frontmatter.values.get("name")
    if not isinstance(name, str) or not is_skill_name(name) or frontmatter.repeats:
        raise FormatError("the frontmatter cannot be mended; write it as lines of `key: value`", SKILL_MD, 1)
    description = _checked_description(frontmatter, limits)
    repaired = RepairResult(document, frontmatter, name, description, tuple(messages), name_repair)
    limits.check("skill_md_bytes", len(repaired.content), "the file is too large", SKILL_MD)
    return repaired


def decode_document(content: bytes, messages: list[Message]) -> str:
    return _repair_opening(_decode(content, messages), messages)


def parse_document(text: str, limits: Limits, messages: list[Message]) -> tuple[Document, Frontmatter]:
    """Repair only the YAML syntax, and add a message for each repair."""
    document = split_document(text)
    try:
        return document, parse_frontmatter(document.head, limits)
    except YamlSyntaxError:
        head, yaml_messages = _repair_yaml(document.head, limits)
    messages += yaml_messages
    return replace(document, head=head), parse_frontmatter(head, limits)


def _repair_message(text: str, line: int | None = None) -> Message:
    return Message("repaired", text, SKILL_MD, line)


def _decode(content: bytes, messages: list[Message]) -> str:
    encoding = next((name for mark, name in BYTE_ORDER_MARKS if content.startswith(mark)), "UTF-8")
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise FormatError(f"the text is not valid {encoding}; save it as UTF-8", SKILL_MD, line) from error
    if "\x00" in text:
        line = text.count("\n", 0, text.index("\x00")) + 1
        raise FormatError("the text holds a NUL byte; save it as plain UTF-8", SKILL_MD, line)
    if encoding != "UTF-8":
        messages.append(_repair_message(f"converted from {encoding} to UTF-8"))
    if text.startswith("\ufeff"):
        messages.append(_repair_message("removed the byte order mark (BOM), which hides the frontmatter", 1))
    return text.lstrip("\ufeff")


def _repair_opening(text: str, messages: list[Message]) -> str:
    if not text.startswith("---") and text.lstrip().startswith("---"):
        messages.append(_repair_message("removed the blank space before the frontmatter", 1))
        text = text.lstrip()
    if re.match(r"---[ \t]*\r(?!\n)", text):
        messages.append(_repair_message("turned lone carriage returns into line breaks", 1))
        text = re.sub(r"\r+\n?", lambda run: "\n" * (1 if "\n" in run[0] else len(run[0])), text)
    return text


def _repair_keys(document: Document, frontmatter: Frontmatter, messages: list[Message]) -> Document:
    head = document.head
    for key in IDENTITY_KEYS:
        variants = [entry for entry in frontmatter.entries.values() if entry.key.lower() == key]
        if len(variants) == 1 and variants[0].key != key and head.startswith(variants[0].key, variants[0].start):
            entry = variants[0]
            head = head[: entry.start] + key + head[entry.start + len(key) :]
            messages.append(_repair_message(f"wrote the key `{entry.key}` as `{key}`", entry.line))
    for entry in frontmatter.repeats:
        messages.append(_repair_message(f"removed the duplicate key `{entry.key}`; its values agree", entry.line))
    return replace(document, head=without_entries(head, frontmatter.repeats))


def _repair_skill_name(
    document: Document, frontmatter: Frontmatter, fallback: str, limits: Limits, messages: list[Message]
) -> tuple[Document, NameRepair | None]:
    given, line = frontmatter.values.get("name"), frontmatter.line_of("name")
    if not isinstance(given, str | None):
        raise FormatError("the name must be text, such as `name: my-skill`", SKILL_MD, line)
    if given and is_skill_name(given):
        return document, None
    source = given if given and repair_name(given) else fallback
    name = repair_name(source)
    if not name and given:
        text = f'no usable name: "{given[:MAX_NAME_CHARS]}" has no spelling in a-z and 0-9; write one like `my-skill`'
        raise FormatError(text, SKILL_MD, line)
    if not name:
        raise FormatError("no usable name: add a line such as `name: my-skill`, in a-z and 0-9", SKILL_MD, line)
    if len(name) > MAX_NAME_CHARS:
        raise FormatError(f"the name is longer than {MAX_NAME_CHARS} characters", SKILL_MD, line)
    if not is_skill_name(name):
        raise FormatError(f"the name {name} cannot be a folder on Windows; choose another", SKILL_MD, line)
    name_repair = NameRepair(given or "", source, name)
    messages.append(_repair_message(name_repair.text, line))
    return document.with_text_value("name", name, limits), name_repair


def _checked_description(frontmatter: Frontmatter, limits: Limits) -> str:
    value, line = frontmatter.values.get("description"), frontmatter.line_of("description")
    if not isinstance(value, str | None):
        raise FormatError("the description must be text; put it in quotes", SKILL_MD, line)
    description = (value or "").strip()
    if not description:
        raise FormatError(
            "the description is missing or empty: say what the skill does and when to use it", SKILL_MD, line or 1
        )
    limits.check("description_chars", len(description), "the description is too long", SKILL_MD, line)
    return description


def _repair_yaml(head: str, limits: Limits) -> tuple[str, list[Message]]:
    """Return valid frontmatter and the repairs that it took. Raise YamlSyntaxError if a mistake is ambiguous."""
    # Where tabs and spaces are mixed, the repair is safe only if every tab width gives the same values.
    is_mixed = re.search("^\t", head, re.M) and re.search("^ ", head, re.M)
    attempts = [_YamlRepair(head, limits).run(tab_width) for tab_width in ((2, 4, 8) if is_mixed else (2,))]
    valid = [attempt for attempt in attempts if _parses(attempt.head, limits)]
    if not valid:  # One of these raises the parser's error.
        parse_frontmatter(attempts[0].head_with_all_lines, limits)
        parse_frontmatter(attempts[0].head, limits)
    first, *others = (parse_frontmatter(attempt.head, limits).values for attempt in valid)
    if any(values != first for values in others):
        line = FIRST_LINE + f"\n{head}".partition("\n\t")[0].count("\n")
        raise YamlSyntaxError(f"{NOT_YAML}: {MIXED_INDENT}", SKILL_MD, line)
    return valid[0].head, valid[0].messages


def _parses(text: str, limits: Limits) -> bool:
    try:
        parse_frontmatter(text, limits)
    except YamlSyntaxError:
        return False
    return True


@dataclass
class _YamlRepair:
    """One attempt to repair the YAML syntax, with a given tab width."""

    head: str
    limits: Limits
    messages: list[Message] = field(default_factory=list)
    # This has a blank line for each joined line, so that errors give the right line number.
    head_with_all_lines: str = ""
    checks: int = 0

    def run(self, tab_width: int) -> "_YamlRepair":
        if odd := _ODD_INDENT.search(self.head):
            kind = "tabs" if "\t" in odd[0] else "no-break or wide spaces"
            self._add_message(f"indented with plain spaces in place of {kind}", odd)
            self.head = _ODD_INDENT.sub(lambda indent: " " * len(indent[0].expandtabs(tab_width)), self.head)
        self.head = _MISSING_SPACE.sub(self._add_space, self.head)
        self.head = _STRAY_INDENT.sub(self._remove_indent, self.head)
        entries = list(self._entries(self.head.split("\n")))
        self.head = "\n".join(text for text, _ in entries)
        self.head_with_all_lines = "\n".join(text + "\n" * joined for text, joined in entries)
        return self

    def _add_space(self, match: re.Match[str]) -> str:
        self._add_message(f"put a colon and a plain space after `{match[1]}`", match)
        return f"{match[1]}: "

    def _remove_indent(self, match: re.Match[str]) -> str:
        self._add_message("lined up the name and the description", match)
        return match["name"] or ""

    def _entries(self, lines: list[str]) -> Iterator[tuple[str, int]]:
        """Yield each key or list item with its repaired value, and the number of lines that the repair removed."""
        start = 0
        while start < len(lines):
            entry = _ENTRY.fullmatch(lines[start].rstrip())
            assert entry is not None
            end = _end_of_value(entry, lines, start)
            rest = lines[start + 1 : end]
            if wrapped := [number for number, line in enumerate(rest, start + 1) if line[:1].strip()]:
                self._add_message(f"indented the lines that continue the {entry['key']}", wrapped[0])
                rest = [f"  {line}" if line[:1].strip() else line for line in rest]
            if value := self._repair_value(entry, rest):
                self._add_message(f"quoted the {entry['key'] or 'list item'}, which was not valid YAML", start)
                key = f"{entry['key']}: " if entry["key"] else ""
                yield entry["lead"] + key + value + "\r" * lines[end - 1].endswith("\r"), len(rest)
            else:
                yield "\n".join([lines[start], *rest]), 0
            start = end

    def _repair_value(self, entry: re.Match[str], rest: list[str]) -> str | None:
        key, more = entry["key"] or "", [line.strip() for line in rest]
        value = " ".join(filter(None, [entry["value"], *more]))
        if not (key or "-" in entry["lead"]) or not value or self._is_valid("\n ".join([entry["value"], *rest])):
            return None
        if any(map(_INNER_KEY.match, more)) or (not entry["value"] and value.startswith("- ")):
            return None
        if re.fullmatch(_TEXT_KEYS, key, re.I):
            return _quote_text(value)
        return self._as_data(value, is_tools=re.fullmatch(_TOOL_KEYS, key) is not None)

    def _as_data(self, value: str, is_tools: bool) -> str | None:
        if re.fullmatch(rf"(?:{_QUOTED})(?:,[ ]*(?:{_QUOTED}))+", value):
            return f"[{value}]"
        if value[0] in "\"'":
            return _requote(value)
        text = _COMMENT.sub("", value, count=1)
        comment = value[len(text) :]
        if text.startswith("[") and text.endswith("]") and not re.search(r"[\[\]]", text[1:-1]):
            items = [item.strip() for item in _LIST_ITEM.findall(text[1:-1]) if item.strip()]
            return "[" + ", ".join(item if item[0] in "\"'" else yaml_quote(item) for item in items) + "]" + comment
        return yaml_quote(text) + comment if _NO_YAML_READING.match(text) or (is_tools and text[0].isalpha()) else None

    def _is_valid(self, value: str) -> bool:
        if _SURELY_PLAIN.fullmatch(value):
            return True
        self.checks += 1
        if self.checks > MAX_CHECKS:
            return True
        uses_an_anchor = any(f"&{name}" in self.head for name in re.findall(r"\*([\w-]+)", value)[:MAX_CHECKS])
        return uses_an_anchor or _parses(f"key: {value}", self.limits)

    def _add_message(self, text: str, where: re.Match[str] | int) -> None:
        line = where if isinstance(where, int) else where.string.count("\n", 0, where.start())
        self.messages.append(Message("repaired", text, SKILL_MD, FIRST_LINE + line))


def _end_of_value(entry: re.Match[str], lines: list[str], start: int) -> int:
    """Return the index of the line after the entry's value. A nested mapping or list has entries of its own."""
    is_text = re.fullmatch(_TEXT_KEYS, entry["key"] or "", re.I) is not None
    has_value = entry["value"] and not re.fullmatch(r"#.*|&\S+", entry["value"])
    if not (entry["key"] or "-" in entry["lead"]) or not (has_value or is_text):
        return start + 1
    if not has_value and re.match(rf"\s*(?:- |{_INNER_KEY.pattern})", "".join(lines[start + 1 : start + 2])):
        return start + 1
    column = len(entry["lead"]) if entry["key"] else entry["lead"].rindex("-")
    may_wrap, end = is_text and not column and entry["key"].lower() != "name", start + 1
    for number in range(start + 1, len(lines)):
        line = lines[number]
        is_wrapped = may_wrap and number == end and not _NOT_A_WRAPPED_LINE.match(line)
        if is_wrapped or (line.strip() and line.startswith(" " * (column + 1))):
            end = number + 1
        elif line.strip():
            break
    return end


def _quote_text(value: str) -> str | None:
    """Return `value` in quotes, or None if it is ambiguous, as a tag or an unclosed bracket or quote is."""
    if value[0] in "\"'":
        return _requote(value) or (yaml_quote(value) if _opens_with_a_quotation(value) else None)
    if value[0] in "[{":
        is_closed = value.count("[") == value.count("]") and value.count("{") == value.count("}")
        return yaml_quote(value) if is_closed else None
    if value.startswith(("!!", "#", "- ")):
        return None
    return yaml_quote(re.sub(r"^[|>][+-]? ", "", value))


def _opens_with_a_quotation(value: str) -> bool:
    """Return whether the first quote closes before the value ends, as in `"Tidy" means "sort"`."""
    mark = value[0]
    if re.match(rf"{mark}[^{mark}]*(?<!\s){mark}[\s,.:;]", value) and value.count(mark) % 2 == 0:
        return True
    return value.count(mark) > 1 and not value.endswith(mark)


def _requote(value: str) -> str | None:
    """Repair a quoted value that has unescaped quotes or backslashes inside, or a comma after it as in JSON."""
    mark = value[0]
    match = re.fullmatch(rf"{mark}(?P<inner>.*){mark},?(?P<comment>[ \t]+#[^{mark}]*)?", value)
    if match is None or (mark in match["inner"] and _opens_with_a_quotation(f"{mark}{match['inner']}{mark}")):
        return None
    inner, comment = match["inner"], match["comment"] or ""
    if mark == "'":
        return yaml_quote(re.sub(r"['\\]'", "'", inner)) + comment
    inner = re.sub(r"\\(.)", lambda escape: escape[1] if escape[1] in "\"'" else escape[0], inner)
    if inner.count('"') % 2 and re.search(r'\s"\S', inner):
        return None  # One of the quotes was never closed.
    escapes = set(re.findall(r"\\(.?)", inner))
    known = escapes & set("\\nt")
    if escapes == known:
        return '"' + inner.replace('"', '\\"') + '"' + comment
    is_windows_path = "\\" not in known and re.search(r"\b[A-Za-z]:\\", inner)
    return yaml_quote(inner) + comment if is_windows_path or not (known or "u" in escapes) else None
