from apps.api.endpoint import Endpoint
from apps.api.views import notifications, webhooks

_WEBHOOK = "collections/<name>/webhooks/<uuid:webhook_id>"

ENDPOINTS: dict[str, type[Endpoint]] = {
    "notifications": notifications.Notifications,
    "notifications/read": notifications.ReadNotifications,
    "collections/<name>/webhooks": webhooks.Webhooks,
    _WEBHOOK: webhooks.OneWebhook,
    f"{_WEBHOOK}/secret": webhooks.WebhookSecret,
    f"{_WEBHOOK}/ping": webhooks.PingWebhook,
    f"{_WEBHOOK}/deliveries": webhooks.Deliveries,
    f"{_WEBHOOK}/deliveries/<uuid:delivery_id>/redeliver": webhooks.Redeliver,
}
