"""Pairing a browser, and the buttons on its card."""

from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from apps.connector import actions, selectors, throttle
from apps.connector.models import Operation
from apps.core.actor import Actor
from apps.core.errors import Refusal
from apps.web.pages import page

_SOON = "within a minute, if that browser is open"


@page("GET", "POST")
def pair(request: HttpRequest, actor: Actor) -> HttpResponse:
    code = request.POST.get("code") or request.GET.get("code", "")
    if not code:
        return render(request, "web/connector/pair.html")
    try:
        with throttle.guessing(request, actor):
            if request.method != "POST":
                return render(request, "web/connector/pair.html", {"pairing": selectors.get_pairing(actor, code)})
            if request.POST.get("answer") == "approve":
                actions.approve_pairing(actor=actor, code=code)
                messages.success(request, "Approved. The browser is listed here as soon as its extension notices.")
            else:
                actions.deny_pairing(actor=actor, code=code)
                messages.info(request, "Denied. That code no longer works.")
    except Refusal as refusal:
        context = {"code": code[:32], "errors": [refusal.message]}
        return render(request, "web/connector/pair.html", context, status=refusal.status)
    return redirect("claude_ai")


def _done(request: HttpRequest, text: str) -> HttpResponse:
    messages.success(request, text)
    return redirect("claude_ai")


@page("POST")
def sync(request: HttpRequest, actor: Actor, browser_id: UUID) -> HttpResponse:
    kind = Operation.Kind.IMPORT if request.POST.get("kind") == Operation.Kind.IMPORT else Operation.Kind.PUBLISH
    actions.request_operation(actor=actor, browser_id=browser_id, kind=kind)
    return _done(request, f"Queued. It starts {_SOON}.")


@page("POST")
def start_import(request: HttpRequest, actor: Actor, browser_id: UUID) -> HttpResponse:
    name, policy = request.POST.get("collection", ""), request.POST.get("conflict_policy", "")
    actions.choose_import(actor=actor, browser_id=browser_id, collection_name=name, conflict_policy=policy)
    actions.request_operation(actor=actor, browser_id=browser_id, kind=Operation.Kind.IMPORT)
    return _done(request, f"The import is queued. It starts {_SOON}.")


@page("POST")
def switch(request: HttpRequest, actor: Actor, browser_id: UUID) -> HttpResponse:
    name, is_on = request.POST.get("collection", ""), request.POST.get("on") == "1"
    actions.switch_collection(actor=actor, browser_id=browser_id, collection_name=name, is_on=is_on)
    return _done(request, f"It will be {'uploaded' if is_on else 'retired'} {_SOON}.")


@page("POST")
def rotate(request: HttpRequest, actor: Actor, browser_id: UUID) -> HttpResponse:
    actions.request_rotation(actor=actor, browser_id=browser_id)
    return _done(request, f"The extension replaces its token {_SOON}. If the token may have leaked, revoke it.")


@page("POST")
def revoke(request: HttpRequest, actor: Actor, browser_id: UUID) -> HttpResponse:
    actions.disconnect_browser(actor=actor, browser_id=browser_id)
    return _done(request, f"The token is revoked. The extension disables its plugins {_SOON}.")


@page("POST")
def forget(request: HttpRequest, actor: Actor, browser_id: UUID) -> HttpResponse:
    actions.forget_browser(actor=actor, browser_id=browser_id)
    return _done(request, "The browser is forgotten.")
