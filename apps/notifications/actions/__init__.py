from apps.notifications.actions.notices import choose_mailed_kinds, mark_read
from apps.notifications.actions.webhooks import (
    create_webhook,
    delete_webhook,
    ping_webhook,
    redeliver,
    replace_webhook_secret,
    update_webhook,
)

__all__ = [
    "choose_mailed_kinds",
    "create_webhook",
    "delete_webhook",
    "mark_read",
    "ping_webhook",
    "redeliver",
    "replace_webhook_secret",
    "update_webhook",
]
