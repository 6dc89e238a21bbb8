"""The MCP tools: five fixed ones that search, load, read, rate and edit skills, and one for each skill.

A skill's name has no underscore, and a plugin's is followed by two, so neither can collide with a fixed tool's.
"""

import base64
from collections.abc import Callable, Mapping
from typing import Any, Literal, Self

import mcp_types as types
from django.conf import settings
from django.urls import reverse
from mcp_types import CallToolRequestParams, CallToolResult, TextContent, Tool, ToolAnnotations
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from apps.access.models import Role
from apps.access.selectors import collections_for, find_collection
from apps.api.errors import as_refusal
from apps.authoring.actions import create_as_agent, delete_as_agent, propose_as_agent
from apps.authoring.edits import Edit, FileEdit
from apps.authoring.models import Change
from apps.authoring.outcomes import Outcome, WriteResult
from apps.core.actor import Actor, Scope
from apps.core.errors import Forbidden, Invalid, NotFound, Refusal, Unavailable, convert_format_errors
from apps.core.models import SiteSettings
from apps.core.ratelimit import Limit, check_rate_limit
from apps.feedback.actions import MAX_OUTCOME, record_rating
from apps.feedback.reports import RatingReport
from apps.mcp import skills
from apps.mcp.plugins import describe_plugin, note_on_plugin
from apps.mcp.request import VERSION_KEY, McpRequest, clean_line
from apps.mcp.skills import clean_path, decode_text, is_model_invocable, is_user_invocable
from apps.publishing.pilots.selectors import with_pilots
from apps.publishing.served import ServedSkill, read_bodies
from apps.publishing.status import State
from apps.search.engine import search
from apps.versioning.plugin_skills import split_typed_name
from apps.versioning.storage import revision_files
from skillnote.format.paths import SKILL_MD, repair_name
from skillnote.format.skill import load_files
from skillnote.format.tree import File

_READ_ONLY = ToolAnnotations(read_only_hint=True, open_world_hint=False)
_MAX_RESULTS = 50
_MAX_LISTED_FILES = 100
_MAX_CHARACTERS = 200_000
_IMAGES = ("image/gif", "image/jpeg", "image/png", "image/webp")
_REQUIRED_ARGUMENTS = {
    "create": ("content",),
    "edit": ("content",),
    "patch": ("old_string", "new_string"),
    "delete": (),
    "write_file": ("content",),
    "remove_file": ("path",),
}
_ADDITIVE = ToolAnnotations(read_only_hint=False, destructive_hint=False, open_world_hint=False)
_DESTRUCTIVE = ToolAnnotations(read_only_hint=False, destructive_hint=True, open_world_hint=False)

# Without this, Claude Code shows its model only a tool's name until the model asks for more.
_ALWAYS_SHOWN = {"anthropic/alwaysLoad": True}


class Arguments(BaseModel):
    """A tool's arguments. The class's docstring is the tool's description."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    @classmethod
    def parse(cls, arguments: Mapping[str, Any]) -> Self:
        try:
            # Some models send null for each argument that they leave out.
            return cls.model_validate({name: value for name, value in arguments.items() if value is not None})
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, fault['loc']))[:100]}: {fault['msg']}." for fault in error.errors()[:10])
            raise Invalid(" ".join(faults)) from error

    @classmethod
    def as_tool(
        cls, name: str, annotations: ToolAnnotations, without: str = "", meta: dict[str, Any] | None = None
    ) -> Tool:
        schema = cls.model_json_schema()
        schema["properties"] = {
            field: {key: value for key, value in rules.items() if key not in ("title", "default")}
            for field, rules in schema["properties"].items()
            if field != without
        }
        del schema["title"]
        description = " ".join(schema.pop("description").split())
        return Tool(name=name, description=description, input_schema=schema, annotations=annotations, _meta=meta)


def _text_result(*paragraphs: str, is_error: bool = False, **options: Any) -> CallToolResult:
    text = "\n\n".join(filter(None, paragraphs))
    return CallToolResult(content=[TextContent(text=text)], is_error=is_error, **options)


class CompleteArguments(Arguments):
    """After you have used a skill, rate how well it served. Its owners use the ratings to improve it."""

    skill_slug: str = Field(validation_alias=AliasChoices("skill_slug", "name"))
    """The skill's name."""
    rating: int = Field(ge=1, le=5, strict=True)
    """From 1, it misled you, to 5, it was all that you needed."""
    outcome: str = ""
    """In a sentence or two, what worked and what did not. Leave out secrets and personal data."""
    version: int = Field(0, ge=1)
    """The version that you used; if left out, the one that you last loaded."""


def may_rate(actor: Actor, site: SiteSettings) -> bool:
    return actor.has(Scope.FEEDBACK) and site.agents_rate


def _rating_reminder(request: McpRequest, skill: ServedSkill) -> str:
    if skill.is_whole_plugin or not may_rate(request.actor, request.site):
        return ""
    which = f'skill_slug "{skill.name}", version {skill.version.number}'
    return f"When you have finished with this skill, call complete_skill with {which} and a rating from 1 to 5."


def complete_skill(request: McpRequest, arguments: CompleteArguments) -> CallToolResult:
    report = RatingReport(
        skill=clean_line(arguments.skill_slug),
        agent=request.agent,
        stars=arguments.rating,
        outcome=arguments.outcome[:MAX_OUTCOME],
        version=arguments.version or None,
        session_id=request.session_id,
    )
    rated = record_rating(actor=request.actor, report=report)
    if rated is None:
        raise NotFound(f"There is no skill named {arguments.skill_slug} that you can see.")
    note = ""
    if arguments.outcome and not request.site.keep_outcome_text:
        note = "This site does not keep outcome text, so that was dropped."
    elif len(arguments.outcome) > MAX_OUTCOME:
        note = f"The outcome was cut to {MAX_OUTCOME:,} characters."
    text = f"Rated {rated.name} (version {rated.version}) {arguments.rating}/5."
    return _text_result(text, note, _meta={VERSION_KEY: rated.version})


class SearchArguments(Arguments):
    """Find the team's skills for a task, best first. Search before you start work that a skill may cover, then call
    load_skill on the one that fits."""

    query: str = Field(max_length=2000)
    """The task, or a few words about it. Empty lists skills by name."""
    limit: int = Field(10, ge=1, le=_MAX_RESULTS)
    """How many results; 10 if left out."""


class LoadArguments(Arguments):
    """Get a skill's approved instructions, with its version and the list of its other files."""

    name: str
    """The skill's name."""


class ReadArguments(Arguments):
    """Read one file of a skill, such as a reference or script that its instructions mention."""

    name: str
    """The skill's name."""
    path: str
    """The file's path within the skill, such as references/style.md."""
    offset: int = Field(0, ge=0)
    """For a long text, the character to start at."""


def search_skills(request: McpRequest, arguments: SearchArguments) -> CallToolResult:
    if not request.selection.names_by_id and request.unavailable_notice:
        raise Unavailable(request.unavailable_notice)
    query = clean_line(arguments.query).strip()
    lines = [
        f"- {skill.name} (version {skill.version.number}): {' '.join(skill.description.split())}"
        for skill in _find_model_invocable(request, query, arguments.limit)
    ]
    if not lines:
        text = "No skill matches." if query else "This connection has no skills."
        return _text_result(text, request.unavailable_notice)
    return _text_result("\n".join(lines), "Call load_skill with a name.", request.unavailable_notice)


def _find_model_invocable(request: McpRequest, query: str, limit: int) -> list[ServedSkill]:
    """Return up to `limit` matches that a model may load, searching further when others fill the results."""
    count = limit
    while True:
        if query:
            matches = [hit.served for hit in search(request.actor, query, count, request.search_selection)]
            received = with_pilots(request.actor, matches)  # The index holds only what is live.
        else:
            matches = received = request.received(request.findable_skills()[:count])
        usable = [skill for skill in received if is_model_invocable(skill.text)]
        if len(usable) >= limit or len(matches) < count:
            return usable[:limit]
        count *= 4


def load_skill(request: McpRequest, arguments: LoadArguments) -> CallToolResult:
    skill = request.get_skill(arguments.name)
    _require_model_invocable(skill)
    return _text_result(load_skill_text(request, skill, "model"), _meta={VERSION_KEY: skill.version.number})


def load_skill_text(request: McpRequest, skill: ServedSkill, invoked_by: str) -> str:
    """Return the approved body, between a heading and the agent's next steps, and record a use."""
    files = revision_files(skill.revision) if skill.revision.file_count > 1 or skill.is_whole_plugin else []
    body = describe_plugin(skill, files) if skill.is_whole_plugin else read_bodies([skill])[0]
    parts = [f"# {skill.name} (version {skill.version.number})", body]
    after = [
        _needed_skills(skill),
        _other_files(skill, files),
        note_on_plugin(skill, files) if skill.plugin_skill else "",
        _rating_reminder(request, skill),
    ]
    request.record_load(skill, invoked_by)
    return "\n\n".join([*parts, *(["---", *filter(None, after)] if any(after) else [])])


def _needed_skills(skill: ServedSkill) -> str:
    """Name them all alike, whether or not the caller may have them. Loading one says that."""
    needs = skills.needs_of(skill)
    listed = "".join(f"\n- {name} (written for {pin})" if pin else f"\n- {name}" for name, pin in needs)
    return listed and f"{skill.name} needs these. Get each with load_skill, unless you have already:{listed}"


def _other_files(skill: ServedSkill, files: list[File]) -> str:
    own = [file.path for file in files if file.path.startswith(skill.folder) and file.path != skill.path]
    paths = [path.removeprefix(skill.folder) for path in own]
    more = [f"and {len(paths) - _MAX_LISTED_FILES} more"] if len(paths) > _MAX_LISTED_FILES else []
    listed = "".join(f"\n- {path}" for path in paths[:_MAX_LISTED_FILES] + more)
    return listed and f"The other files of {skill.name} are not on disk. Get one with read_skill_resource:{listed}"


def read_skill_resource(request: McpRequest, arguments: ReadArguments) -> CallToolResult:
    skill = request.get_skill(arguments.name)
    file = skills.get_file(skill, arguments.path)
    if owner := skill.at(file.path):  # A skill's other files stay readable, for when a person has started it.
        _require_model_invocable(owner)
    heading, content = f"{skill.skill.name} (version {skill.version.number}), {file.path}", file.read()
    block: types.ContentBlock
    if (text := decode_text(content)) is not None:
        start, end = arguments.offset, min(arguments.offset + _MAX_CHARACTERS, len(text))
        if start > len(text):
            raise Invalid(f"{heading} has only {len(text):,} characters.")
        if start or end < len(text):
            heading += f", characters {start} to {end} of {len(text)}"
        if end < len(text):
            heading += f" (call again with offset {end} for more)"
        block = TextContent(text=text[start:end])
    elif (kind := skills.mime_type(file.path)) and kind in _IMAGES:
        block = types.ImageContent(data=base64.b64encode(content).decode(), mime_type=kind)
    else:
        block = types.EmbeddedResource(resource=skills.resource_contents(skill.skill.name, file.path, content))
    return CallToolResult(content=[TextContent(text=f"{heading}:"), block], _meta={VERSION_KEY: skill.version.number})


def _require_model_invocable(skill: ServedSkill) -> None:
    if not is_model_invocable(skill.text):
        how = " Ask the user to run it as a prompt." if is_user_invocable(skill.text) else ""
        raise Forbidden(f"{skill.name} sets disable-model-invocation, so a model may not load it.{how}")


class ManageArguments(Arguments):
    """Propose a new skill, or a change to one, when you have learned something that the team's agents should know.
    It goes through review: the result says whether it is live, waiting or refused, so tell the user which. Further
    calls on the same skill add to your waiting change, and read its files, not the live ones."""

    action: Literal["create", "edit", "patch", "delete", "write_file", "remove_file"]
    """create: a new skill, from content. edit: replace its SKILL.md with content. patch: replace old_string with
    new_string. delete: archive it. write_file: add or replace the file at path. remove_file: remove that file."""
    name: str
    """The skill's name: lower-case letters, digits and hyphens."""
    collection: str = ""
    """For create: the collection that will hold it. May be left out if you can write to only one."""
    content: str = ""
    """The whole file. A SKILL.md starts with YAML frontmatter that has name and description."""
    path: str = SKILL_MD
    """The file within the skill; SKILL.md if left out."""
    old_string: str = ""
    """For patch: the exact text to replace. It must occur once, unless replace_all is set."""
    new_string: str = ""
    """For patch: what takes its place."""
    replace_all: bool = False
    """For patch: replace every occurrence."""
    executable: bool = False
    """For write_file: whether the file is a program."""
    note: str = ""
    """Why, for the reviewer."""


def may_write(actor: Actor, site: SiteSettings) -> bool:
    return actor.has(Scope.WRITE) and site.agents_author


def manage_skill(request: McpRequest, arguments: ManageArguments) -> CallToolResult:
    """Turn a call into a proposal, and say what became of it."""
    actor, note = request.actor, arguments.note
    try:
        actor.require(Scope.WRITE)
        check_rate_limit(actor, Limit.WRITES)
        name = clean_line(arguments.name).strip()
        if split_typed_name(name)[1]:
            raise Invalid("A plugin is edited as a whole. Give the plugin's name, and the file's path from its top.")
        required = _REQUIRED_ARGUMENTS[arguments.action]
        if missing := [needed for needed in required if needed not in arguments.model_fields_set]:
            raise Invalid(f"{arguments.action} needs {' and '.join(missing)}.")
        if arguments.action in ("create", "delete") and clean_path(arguments.path) != SKILL_MD:
            raise Invalid(f"{arguments.action} is for a whole skill. For one file, use write_file or remove_file.")
        if arguments.action == "create":
            return _create_skill(request, name, arguments)
        if arguments.action == "delete":
            return _describe_write(request, delete_as_agent(actor=actor, name=name, note=note))
        result = propose_as_agent(actor=actor, name=name, editor=lambda read: _build_edit(arguments, read), note=note)
        return _describe_write(request, result)
    except Refusal as refusal:
        text = f"Refused, and nothing was changed: {refusal.message}"
        return _outcome_result(Outcome.REFUSED, text, [], code=refusal.code)


def _create_skill(request: McpRequest, name: str, arguments: ManageArguments) -> CallToolResult:
    with convert_format_errors():
        content = load_files([File.from_bytes(SKILL_MD, arguments.content.encode())], settings.LIMITS, name)
    if content.name != repair_name(name):
        raise Invalid(f"The name is {name}, but the frontmatter says {content.name}. Make them the same.")
    collection = clean_line(arguments.collection).strip() or _only_collection(request)
    is_new = find_collection(request.actor, collection) is None
    result = create_as_agent(actor=request.actor, content=content, collection_name=collection, note=arguments.note)
    note = f"there was no collection named {collection}, so it was created, with you as its only member"
    return _describe_write(request, result, *([note] if is_new else []))


def _only_collection(request: McpRequest) -> str:
    writable = collections_for(request.actor, Role.EDITOR).order_by("name")
    if request.can_read and request.caller.listed("collections"):
        writable = writable.filter(pk__in=request.selection.names_by_id)
    names = list(writable.values_list("name", flat=True)[:20])
    if len(names) != 1:
        choices = f"You can write to {', '.join(names)}." if names else "You are an editor of none here."
        raise Invalid(f"create needs a collection. {choices}")
    return names[0]


def _build_edit(arguments: ManageArguments, read: Callable[[str], File]) -> Edit:
    path = clean_path(arguments.path)
    if arguments.action == "remove_file":
        return Edit(files={path: None})
    text = _apply_patch(read(path), arguments) if arguments.action == "patch" else arguments.content
    executable = arguments.executable if "executable" in arguments.model_fields_set else None
    return Edit(files={path: FileEdit(File.from_bytes(path, text.encode()), executable)})


def _apply_patch(file: File, arguments: ManageArguments) -> str:
    text, old, new = decode_text(file.read()), arguments.old_string, arguments.new_string
    if text is None:
        raise Invalid(f"{file.path} is not UTF-8 text, so it cannot be patched.")
    if not old:
        raise Invalid("old_string is empty. To replace the whole file, use edit or write_file.")
    if "\r\n" in text and "\r" not in old + new and text.count("\n") == text.count("\r\n"):
        old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")  # A model cannot see a file's line endings.
    count = text.count(old)
    if count == 0:
        raise Invalid(f"old_string does not occur in {file.path}. It must match exactly, with its white space.")
    if count > 1 and not arguments.replace_all:
        raise Invalid(f"old_string occurs {count} times in {file.path}. Give more of the text, or set replace_all.")
    with convert_format_errors():
        size = len(text) + count * (len(new) - len(old))
        settings.LIMITS.check("file_bytes", size, "the patched file would be too large", file.path)
    return text.replace(old, new)


def _describe_write(request: McpRequest, result: WriteResult, *more: str) -> CallToolResult:
    status, change = result.skill_status, result.change
    name, messages = status.skill.name, [*result.messages, *more]
    if change and result.is_waiting:
        link = request.absolute_url(reverse("change", args=[change.pk]))
        what = f"archiving {name}" if change.kind == Change.Kind.ARCHIVE else f"the change to {name}"
        if result.outcome is Outcome.BLOCKED:
            text = f"Blocked: the checks stopped {what}, and no agent receives it. Mend it with another call: {link}"
        else:
            text = f"Waiting for review: {what} takes effect only when a person approves it, at {link}"
        return _outcome_result(result.outcome, text, messages, skill=name, change=str(change.pk), url=link)
    if status.state is State.LIVE:
        verdict, state = "Live", f"agents receive version {status.published_number} of {name}"
        if status.pilot:
            verdict = "In a pilot" if result.outcome is Outcome.PILOT else verdict
            state += f", and only the pilot group receives version {status.number}"
    else:
        verdict, state = "Done", f"{name} is {status.state}, so no agent receives it"
    if result.outcome is Outcome.UNCHANGED:
        verdict = "Unchanged"
    text = f"{verdict}: {state}."
    return _outcome_result(result.outcome, text, messages, skill=name, state=status.state, version=status.number)


def _outcome_result(outcome: Outcome, text: str, messages: list[str], **facts: Any) -> CallToolResult:
    """Build the result. Some clients show a model only the structured part, so that repeats the text."""
    return _text_result(
        text,
        "\n".join(f"- {message}" for message in messages),
        is_error=outcome in (Outcome.REFUSED, Outcome.BLOCKED),
        structured_content={"outcome": outcome, "summary": text, "messages": messages, **facts},
    )


_READ_TOOLS = [
    SearchArguments.as_tool("search_skills", _READ_ONLY, meta=_ALWAYS_SHOWN),
    LoadArguments.as_tool("load_skill", _READ_ONLY, meta=_ALWAYS_SHOWN),
    ReadArguments.as_tool("read_skill_resource", _READ_ONLY),
]
_RATE_TOOL = CompleteArguments.as_tool("complete_skill", _ADDITIVE, without="outcome")
_RATE_TOOL_WITH_OUTCOME = CompleteArguments.as_tool("complete_skill", _ADDITIVE)
_MANAGE_TOOL = ManageArguments.as_tool("manage_skill", _DESTRUCTIVE)
_HANDLERS: dict[str, tuple[type[Arguments], Callable[[McpRequest, Any], CallToolResult]]] = {
    "search_skills": (SearchArguments, search_skills),
    "load_skill": (LoadArguments, load_skill),
    "read_skill_resource": (ReadArguments, read_skill_resource),
    "complete_skill": (CompleteArguments, complete_skill),
    "manage_skill": (ManageArguments, manage_skill),
}


def fixed_tools(actor: Actor, site: SiteSettings) -> list[Tool]:
    tools = [*_READ_TOOLS] if actor.has(Scope.READ) else []
    if may_rate(actor, site):
        tools.append(_RATE_TOOL_WITH_OUTCOME if site.keep_outcome_text else _RATE_TOOL)
    if may_write(actor, site):
        tools.append(_MANAGE_TOOL)
    return tools


def list_tools(request: McpRequest, params: object) -> types.ListToolsResult:
    skill_tools = [
        Tool(
            name=name,
            description=skill.description,
            input_schema={"type": "object", "properties": {}},
            annotations=_READ_ONLY,
            _meta={VERSION_KEY: skill.number},
        )
        for skill in (request.can_read and request.skills_if_few()) or []
        if not skill.is_whole_plugin and is_model_invocable(skill) and (name := skills.tool_name(skill.name))
    ]
    return types.ListToolsResult(tools=fixed_tools(request.actor, request.site) + skill_tools)


def is_writing_call(params: CallToolRequestParams) -> bool:
    return params.name in (_RATE_TOOL.name, _MANAGE_TOOL.name)


def call_tool(request: McpRequest, params: CallToolRequestParams) -> CallToolResult:
    """Run a tool. A failure is a result with `isError`, which the model can read. Each tool checks its own rights.

    A tool that does not exist, such as that of a withdrawn skill, is a protocol error, as the specification requires.
    """
    try:
        if params.name in _HANDLERS:
            arguments_class, handler = _HANDLERS[params.name]
            return handler(request, arguments_class.parse(params.arguments or {}))
        if (name := skills.skill_of_tool(params.name)) is None:
            raise NotFound(f"There is no tool named {params.name[:100]}.")
        return load_skill(request, LoadArguments(name=name))
    except Exception as error:
        if isinstance(error, NotFound) and params.name not in _HANDLERS:
            raise
        return _text_result(as_refusal(error).message, is_error=True)
