from functools import cached_property
from typing import TypedDict
from uuid import UUID

from apps.api.authentication import ExtensionAuthentication
from apps.api.endpoint import Endpoint
from apps.api.shapes.times import iso
from apps.connector.models import Browser, Operation
from apps.connector.selectors import get_browser, operation_counts, overview


class ExtensionEndpoint(Endpoint):
    authentication_classes = (ExtensionAuthentication,)

    @property
    def browser_id(self) -> UUID:
        assert self.actor.token_id
        return self.actor.token_id

    @cached_property
    def browser(self) -> Browser:
        return get_browser(self.actor, self.browser_id)


class PluginState(TypedDict):
    name: str
    state: str


class BrowserStatus(TypedDict):
    integration_id: str
    browser_label: str | None
    user: str
    status: str
    linked_skill_count: int
    pending_op_count: int
    failed_op_count: int
    last_sync_at: str | None
    last_error: str | None
    plugins: list[PluginState]


def browser_status(browser: Browser) -> BrowserStatus:
    counts, seen = operation_counts(browser), overview(browser)
    return BrowserStatus(
        integration_id=str(browser.pk),
        browser_label=browser.label or None,
        user=browser.user.username,
        status=browser.status if browser.is_connected else Browser.Status.DISCONNECTED,
        linked_skill_count=seen.skill_count,
        pending_op_count=counts[Operation.State.PENDING] + counts[Operation.State.IN_PROGRESS],
        failed_op_count=counts[Operation.State.FAILED],
        last_sync_at=iso(browser.last_sync_at),
        last_error=browser.last_error or None,
        plugins=[PluginState(name=holding.name, state=holding.state) for holding in seen.holdings],
    )
