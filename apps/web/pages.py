"""The `page` decorator, and the helpers that most views use to render, paginate and redirect."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from django.contrib import messages
from django.core.paginator import Page, Paginator
from django.db import InterfaceError, OperationalError
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect
from django.shortcuts import redirect, render, resolve_url
from django.template import Context
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt, csrf_protect
from django.views.decorators.vary import vary_on_headers
from django_htmx.http import HttpResponseClientRefresh

from apps.accounts.credentials import actor_for_user
from apps.accounts.models import User
from apps.authoring.outcomes import Outcome, WriteResult
from apps.core.actor import Actor
from apps.core.errors import Refusal
from apps.publishing.status import State
from apps.web.errors import error_page, failure_page, form_page_url, redirect_to_sign_in, show_form_again, wrong_method

View = Callable[..., HttpResponseBase]

PAGE_SIZE = 50
_MAX_WARNINGS = 5


def page(*methods: str) -> Callable[[View], View]:
    """Decorate a view that requires sign-in. The view receives the user's `Actor` after the request.

    The view need not catch a `Refusal`. After a posted form, the form's page is shown again with the message beside the
    field and the input restored. Any other refusal becomes an error page.
    """
    allowed = [*methods, *(["HEAD"] if "GET" in methods else [])]

    def decorate(view: View) -> View:
        @wraps(view)
        def wrapper(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
            if request.method not in allowed:
                return wrong_method(request, allowed)
            try:
                if isinstance(request.user, User):
                    return view(request, actor_for_user(request.user), **arguments)
            except Refusal as refusal:
                is_form = request.method == "POST" and not wants_fragment(request)
                return (is_form and show_form_again(request, refusal)) or error_page(request, refusal)
            except (OperationalError, InterfaceError) as error:
                return failure_page(request, error)
            if wants_fragment(request) and request.method != "POST":
                return HttpResponseClientRefresh()
            return redirect_to_sign_in(request)

        vars(wrapper)["methods"] = methods
        return never_cache(vary_on_headers("HX-Request")(wrapper))

    return decorate


def upload_page(*methods: str) -> Callable[[View], View]:
    """Like `page`, for a view that accepts large bodies.

    The CSRF check reads the whole body, so it runs only after the sign-in check.
    """
    return lambda view: csrf_exempt(page(*methods)(csrf_protect(view)))


def current_actor(context: Context) -> Actor:
    """Return the signed-in user's actor, from a template tag's context."""
    return actor_for_user(context["request"].user)


def wants_fragment(request: HttpRequest) -> bool:
    """Return whether htmx asked for a part of the page. Boosted links and history restores get the whole page."""
    htmx = getattr(request, "htmx", None)
    return bool(htmx and not htmx.boosted and not htmx.history_restore_request)


def render_page(
    request: HttpRequest, template: str, context: dict[str, Any], refusal: Refusal | None = None, fragment: str = ""
) -> HttpResponse:
    """Render `template`, or only `fragment` if htmx asked for it. A `refusal` is shown, and sets the status."""
    name = fragment if fragment and wants_fragment(request) else template
    return render(request, name, {**context, "refusal": refusal}, status=refusal.status if refusal else 200)


def redirect_back(request: HttpRequest, fallback: str, *arguments: Any) -> HttpResponseRedirect:
    """Redirect to the page that holds the posted form, keeping its search, filters and page number.

    If the form names no page of this site, redirect to the route `fallback`, which takes `arguments`.
    """
    address = form_page_url(request)
    if address and address == request.POST.get("form_page"):
        return HttpResponseRedirect(address)
    return HttpResponseRedirect(resolve_url(fallback, *arguments))


def paginate(request: HttpRequest, rows: QuerySet[Any] | Sequence[Any]) -> Page[Any]:
    return Paginator(rows, PAGE_SIZE).get_page(request.GET.get("page"))


def redirect_to_outcome(request: HttpRequest, result: WriteResult) -> HttpResponseRedirect:
    """Add a message that says what a write did, and redirect to the change or the skill."""
    status, name = result.skill_status, result.skill_status.skill.name
    if result.change and result.is_waiting:
        if result.outcome is Outcome.BLOCKED:
            messages.error(request, "The change is blocked, so nobody can approve it yet. This page says why.")
        else:
            messages.info(request, "The change is waiting for review. Nothing changes until it is approved.")
        return redirect("change", result.change.pk)
    if result.outcome is Outcome.UNCHANGED:
        messages.info(request, f"Nothing changed: {name} already has this content.")
    elif result.outcome is Outcome.RELEASED:
        messages.success(request, f"The release of {name} is made. What is live stays as it is.")
    elif result.outcome is Outcome.PILOT:
        messages.success(request, " ".join(result.effects))
    elif status.state is State.LIVE:
        messages.success(request, f"Version {status.published_number} of {name} is live.")
    else:
        messages.info(request, f"Done. {name} is {status.state}, so no agent receives it.")
    report_warnings(request, result.messages)
    return redirect("skill", name) if status.role else redirect("library")


def report_warnings(request: HttpRequest, warnings: Sequence[str]) -> None:
    for warning in warnings[:_MAX_WARNINGS]:
        messages.warning(request, warning)
