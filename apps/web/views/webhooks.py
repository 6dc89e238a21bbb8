import json
from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from apps.access.rights import owned_collection
from apps.core.actor import Actor
from apps.core.errors import Refusal
from apps.notifications import actions, selectors
from apps.notifications.models import Webhook
from apps.notifications.webhooks.messages import TOPICS, body_of
from apps.web.forms import Names, cleaned
from apps.web.pages import page, page_of, render_page

_CHOICES = {"topics": TOPICS, "formats": Webhook.Format.choices}


class WebhookForm(forms.Form):
    url = forms.CharField(required=False)
    format = forms.CharField(required=False)
    events = Names(required=False)


@page("GET", "POST")
def webhooks(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    context: dict[str, Any] = {"collection": owned_collection(actor, name), **_CHOICES}
    context["form"], refused = WebhookForm(initial={"format": "json", "events": list(TOPICS)}), None
    if request.method == "POST":
        form = WebhookForm(request.POST)
        try:
            context["added"], context["secret"] = actions.create_webhook(
                actor=actor, collection_name=name, **cleaned(form)
            )
        except Refusal as refusal:
            context["form"], refused = form, refusal
    context["webhooks"] = selectors.webhooks(actor, name)
    return render_page(request, "web/webhooks/all.html", context, refused)


@page("GET", "POST")
def webhook(request: HttpRequest, actor: Actor, name: str, webhook_id: UUID) -> HttpResponse:
    if request.method != "POST":
        return _render(request, actor, name, webhook_id)
    which: dict[str, Any] = {"actor": actor, "collection_name": name, "webhook_id": webhook_id}
    form = WebhookForm(request.POST)
    try:
        match request.POST.get("do"):
            case "delete":
                actions.delete_webhook(**which)
                messages.success(request, "The webhook is deleted.")
                return redirect("webhooks", name)
            case "replace_secret":
                return _render(request, actor, name, webhook_id, secret=actions.replace_webhook_secret(**which))
            case "ping":
                actions.ping_webhook(**which)
            case "pause" | "resume" as wanted:
                actions.update_webhook(**which, is_active=wanted == "resume")
            case _:
                fields = cleaned(form)
                actions.update_webhook(**which, **{**fields, "url": fields["url"] or None})
                messages.success(request, "The webhook is saved.")
    except Refusal as refusal:
        typed = {"form": form} if "format" in request.POST else {}
        return _render(request, actor, name, webhook_id, refusal, **typed)
    return redirect("webhook", name, webhook_id)


@page("POST")
def redeliver(request: HttpRequest, actor: Actor, name: str, webhook_id: UUID, delivery_id: UUID) -> HttpResponse:
    actions.redeliver(actor=actor, collection_name=name, webhook_id=webhook_id, delivery_id=delivery_id)
    return redirect("webhook", name, webhook_id)


def _render(
    request: HttpRequest, actor: Actor, name: str, webhook_id: UUID, refusal: Refusal | None = None, **more: Any
) -> HttpResponse:
    hook = selectors.get_webhook(actor, name, webhook_id)
    shown = page_of(request, selectors.deliveries(actor, name, webhook_id))
    context = {
        "collection": hook.collection,
        "webhook": hook,
        "page": shown,
        "rows": [(delivery, json.dumps(body_of(delivery), indent=2)) for delivery in shown],
        "is_sending": any(delivery.is_about_to_go for delivery in shown),
        "form": WebhookForm(initial={"format": hook.format, "events": hook.events or list(TOPICS)}),
        **_CHOICES,
        **more,
    }
    return render_page(request, "web/webhooks/one.html", context, refusal, fragment="web/webhooks/deliveries.html")
