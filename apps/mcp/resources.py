"""Skills as resources, and the skills extension (SEP-2640), which gives each file's digest."""

from collections import defaultdict
from collections.abc import Sequence

import mcp_types as types
from mcp.extensions.skills import types as extension
from mcp.extensions.skills._frontmatter import parse_frontmatter
from pydantic import ValidationError

from apps.core.errors import Invalid, NotFound
from apps.mcp.request import VERSION_KEY, McpRequest
from apps.mcp.skills import get_file, is_model_invocable, parse_uri, resource_contents, resource_uri, skill_uri
from apps.publishing.pilots.selectors import piloted_files
from apps.publishing.served import ServedSkill
from apps.versioning.plugin_skills import split_typed_name
from apps.versioning.storage import read_small_blobs

_RESOURCES_PER_PAGE = 1000
_SKILLS_PER_PAGE = 100
_FILE_COLUMNS = ("revision_id", "path", "blob_id", "blob__size")


def list_resources(request: McpRequest, params: types.PaginatedRequestParams) -> types.ListResourcesResult:
    """List the skills that a model may load. Hosts show this list to their model."""
    skills, cursor = request.page(params.cursor, _RESOURCES_PER_PAGE)
    resources = [
        types.Resource(
            uri=skill_uri(skill),
            name=skill.name,
            description=skill.description,
            mime_type="text/markdown",
            _meta={VERSION_KEY: skill.version.number},
        )
        for skill in skills
        if is_model_invocable(skill.text)
    ]
    return types.ListResourcesResult(resources=resources, next_cursor=cursor)


def list_templates(request: McpRequest, params: object) -> types.ListResourceTemplatesResult:
    template = types.ResourceTemplate(
        uri_template="skill://{name}/{+path}", name="skill-file", description="A file of a skill's live version."
    )
    return types.ListResourceTemplatesResult(resource_templates=[template])


def read_resource(request: McpRequest, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
    name, path = parse_uri(params.uri)
    skill = request.get_skill(name)
    file = get_file(skill, path)
    contents = resource_contents(split_typed_name(name)[0], file.path, file.read())
    if loaded := skill.at(file.path):
        request.record_load(loaded, invoked_by="")
    return types.ReadResourceResult(contents=[contents], _meta={VERSION_KEY: skill.version.number})


def list_skills(request: McpRequest, params: extension.ListSkillsRequestParams) -> extension.ListSkillsResult:
    skills, cursor = request.page(params.cursor, _SKILLS_PER_PAGE)
    entries, skipped = _entries(request, skills)
    meta = {"skillnote/skipped": skipped} if skipped else None
    return extension.ListSkillsResult(skills=entries, next_cursor=cursor, _meta=meta)


def get_skill(request: McpRequest, params: extension.GetSkillRequestParams) -> extension.GetSkillResult:
    name, path = parse_uri(params.uri)
    item = request.get_skill(name)
    skill = item.at(path)
    if skill is None or params.uri != skill_uri(skill):
        if item.is_whole_plugin:
            addresses = ", ".join(map(skill_uri, item.members)) or "none"
            raise NotFound(f"{item.name} is a plugin. The addresses of its skills are: {addresses}.")
        raise NotFound(f"The address of {item.name} is {skill_uri(item)}.")
    entries, skipped = _entries(request, [skill])
    if not entries:
        raise Invalid(f"The skills extension cannot carry {skill.name}: {skipped[skill.name]}. The tools can.")
    return extension.GetSkillResult(skill=entries[0])


def _entries(request: McpRequest, skills: Sequence[ServedSkill]) -> tuple[list[extension.Skill], dict[str, str]]:
    """Return the extension's entries, and the reason for each skill that fails its stricter rules."""
    files = defaultdict(list)
    columns = (f"version__revision__files__{column}" for column in _FILE_COLUMNS)
    ids = {skill.skill.pk for skill in skills}
    rows = request.findable_skills().filter(pk__in=ids).order_by().values_list(*columns)
    of_pilots = piloted_files(request.actor, ids).values_list(*_FILE_COLUMNS)
    for digest, *file in sorted({*rows, *of_pilots}):
        files[digest].append(file)
    texts = read_small_blobs(filter(None, (skill.text.skill_md_id for skill in skills)))
    entries, skipped = [], {}
    for skill in skills:
        name, revision = skill.name, skill.revision
        assert skill.text.skill_md_id is not None
        if revision.digest not in files:
            skipped[name] = "it changed a moment ago, so ask again"
            continue
        resources = [
            extension.SkillResource(uri=resource_uri(skill.skill.name, path), digest=f"sha256:{sha256}", size=size)
            for path, sha256, size in files[revision.digest]
            if path.startswith(skill.folder)
        ]
        try:
            # A client parses the file with this same function, and refuses an entry that differs from its result.
            frontmatter = parse_frontmatter(texts[skill.text.skill_md_id])
            uri, meta = skill_uri(skill), {VERSION_KEY: skill.version.number}
            entries.append(extension.Skill(uri=uri, frontmatter=frontmatter, resources=resources, _meta=meta))
        except ValidationError as error:
            skipped[name] = error.errors()[0]["msg"].removeprefix("Value error, ")
        except ValueError as error:
            skipped[name] = str(error)
    return entries, skipped
