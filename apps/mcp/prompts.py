"""Skills as MCP prompts, which clients offer to people as commands."""

import mcp_types as types

from apps.core.errors import Forbidden
from apps.mcp.request import VERSION_KEY, McpRequest
from apps.mcp.skills import argument_hint, is_user_invocable
from apps.mcp.tools import load_skill_text

_PAGE_SIZE = 1000
_ARGUMENT = "arguments"


def list_prompts(request: McpRequest, params: types.PaginatedRequestParams) -> types.ListPromptsResult:
    skills, cursor = request.page(params.cursor, _PAGE_SIZE)
    prompts = [
        types.Prompt(
            name=skill.name,
            description=skill.description,
            arguments=[
                types.PromptArgument(
                    name=_ARGUMENT, description=argument_hint(skill.text) or "What to use it on.", required=False
                )
            ],
            _meta={VERSION_KEY: skill.version.number},
        )
        for skill in skills
        if is_user_invocable(skill.text)
    ]
    return types.ListPromptsResult(prompts=prompts, next_cursor=cursor)


def get_prompt(request: McpRequest, params: types.GetPromptRequestParams) -> types.GetPromptResult:
    skill = request.get_skill(params.name)
    if not is_user_invocable(skill.text):
        raise Forbidden(f"{skill.name} sets user-invocable to false, so it is not a prompt.")
    text = load_skill_text(request, skill, "user")
    # Delivered text is never rewritten, so the arguments follow it instead of replacing $ARGUMENTS.
    if arguments := (params.arguments or {}).get(_ARGUMENT):
        text += f"\n\nARGUMENTS: {arguments}"
    return types.GetPromptResult(
        description=skill.description,
        messages=[types.PromptMessage(role="user", content=types.TextContent(text=text))],
        _meta={VERSION_KEY: skill.version.number},
    )
