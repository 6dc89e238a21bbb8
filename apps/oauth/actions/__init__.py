from apps.oauth.actions.clients import forget_unused_clients, register_client
from apps.oauth.actions.devices import (
    decide_device_login,
    finish_device_login,
    forget_expired_device_logins,
    start_device_login,
)
from apps.oauth.actions.tokens import exchange_for_token, record_consent, revoke_by_secret

__all__ = [
    "decide_device_login",
    "exchange_for_token",
    "finish_device_login",
    "forget_expired_device_logins",
    "forget_unused_clients",
    "record_consent",
    "register_client",
    "revoke_by_secret",
    "start_device_login",
]
