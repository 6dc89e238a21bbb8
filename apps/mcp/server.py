"""The MCP SDK's server. Each handler is a plain function of an `McpRequest`, and runs in a request thread."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import mcp_types as types
from django.conf import settings
from mcp.extensions.skills.server import Skills
from mcp.server import apply_extensions
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.server.lowlevel.server import NotificationOptions, Server
from mcp.server.models import InitializationOptions
from mcp.shared.exceptions import MCPError

from apps.api.errors import as_refusal
from apps.core.threads import run_in_thread
from apps.mcp import notifications, prompts, resources, tools
from apps.mcp.request import SCOPE_KEY, McpRequest


def instructions(request: McpRequest) -> str:
    """Return what a client tells its model about this server."""
    sentences = ["SkillNote serves this team's reviewed skills: instructions for particular kinds of task."]
    if request.can_read:
        if request.skills_if_few() is None:
            sentences.append(
                f"There are {request.count_skills():,} skills, more than {settings.MCP_SKILL_TOOLS:,}, "
                "so they are not listed as tools, and only the fixed tools are."
            )
        else:
            sentences.append(
                f"While there are at most {settings.MCP_SKILL_TOOLS:,}, each is a tool of its own: call it to load it."
            )
        sentences += [
            "Before a task that a skill may cover, call search_skills, then load_skill on the best match.",
            "Get the files that a skill mentions with read_skill_resource.",
            request.unavailable_notice,
        ]
    if tools.may_rate(request.actor, request.site):
        sentences.append("After you use a skill, rate it with complete_skill.")
    if tools.may_write(request.actor, request.site):
        sentences.append("Propose new skills and corrections with manage_skill. They go through review.")
    return " ".join(filter(None, sentences))


Result = TypeVar("Result")
Context = ServerRequestContext[Any, Any]


class _Server(Server[Any]):
    def create_initialization_options(self, *args: Any, **kwargs: Any) -> InitializationOptions:
        """Advertise list-changed notifications, which the SDK assumes that a stateless server cannot send."""
        every_list = NotificationOptions(prompts_changed=True, resources_changed=True, tools_changed=True)
        return super().create_initialization_options(every_list)


def _get_request(ctx: Context) -> McpRequest:
    assert ctx.request
    request: McpRequest = ctx.request.scope[SCOPE_KEY]
    return request


@contextmanager
def _as_protocol_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        refusal = as_refusal(error)
        code = types.INVALID_PARAMS if refusal.status < 500 else types.INTERNAL_ERROR
        raise MCPError(code, refusal.message, {"code": refusal.code}) from error


def _threaded(
    handle: Callable[[McpRequest, Any], Result], may_write: Callable[[Any], bool] = lambda params: False
) -> Callable[[Context, Any], Awaitable[Result]]:
    """Wrap a synchronous handler so that it runs in a thread, and its errors become MCP errors."""

    async def handler(ctx: Context, params: Any) -> Result:
        with _as_protocol_errors():
            return await run_in_thread(lambda: handle(_get_request(ctx), params), may_write=may_write(params))

    return handler


async def _listen(ctx: Context, params: types.SubscriptionsListenRequestParams) -> types.SubscriptionsListenResult:
    with _as_protocol_errors():
        return await notifications.listen(_get_request(ctx).caller, ctx, params)


async def _handshake_middleware(ctx: Context, call_next: CallNext) -> HandlerResult:
    """Record the client's name, and add instructions for this caller to the handshake's result."""
    client = (ctx.params or {}).get("clientInfo") or (ctx.meta or {}).get(types.CLIENT_INFO_META_KEY)
    if isinstance(client, Mapping):
        _get_request(ctx).client_name = str(client.get("name") or "mcp")[:64]
    result = await call_next(ctx)
    if ctx.method in ("initialize", "server/discover") and isinstance(result, dict):
        result["instructions"] = await _threaded(lambda request, params: instructions(request))(ctx, None)
    return result


server = _Server(
    "SkillNote",
    version=settings.VERSION,
    get_tool_input_schema=lambda name: None,  # No tool takes headers. By default, each call would list the tools.
    on_list_tools=_threaded(tools.list_tools),
    on_call_tool=_threaded(tools.call_tool, tools.is_writing_call),
    on_list_prompts=_threaded(prompts.list_prompts),
    on_get_prompt=_threaded(prompts.get_prompt),
    on_list_resources=_threaded(resources.list_resources),
    on_list_resource_templates=_threaded(resources.list_templates),
    on_read_resource=_threaded(resources.read_resource),
    on_subscriptions_listen=_listen,
)
server.middleware.append(_handshake_middleware)
apply_extensions(
    server, [Skills(list_skills=_threaded(resources.list_skills), get_skill=_threaded(resources.get_skill))]
)
