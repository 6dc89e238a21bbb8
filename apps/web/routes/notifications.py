from django.urls import URLPattern, URLResolver, path

from apps.web.views import notifications, webhooks

_WEBHOOK = "collections/<name>/webhooks/<uuid:webhook_id>/"

urlpatterns: list[URLPattern | URLResolver] = [
    path("notifications/", notifications.notifications, name="notifications"),
    path("notifications/read/", notifications.mark_read, name="mark_read"),
    path("notifications/<int:number>/", notifications.open_notice, name="open_notice"),
    path("notifications/<int:number>/group/", notifications.group, name="notice_group"),
    path("accounts/mail/", notifications.mail_settings, name="mail_settings"),
    path("collections/<name>/webhooks/", webhooks.webhooks, name="webhooks"),
    path(_WEBHOOK, webhooks.webhook, name="webhook"),
    path(f"{_WEBHOOK}<uuid:delivery_id>/redeliver/", webhooks.redeliver, name="redeliver"),
]
