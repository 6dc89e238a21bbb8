"""What is stored encrypted, and so is lost with the secret key. It stays in place, in case the key turns up."""

from collections.abc import Iterator

from allauth.mfa.models import Authenticator

from apps.core.actor import Actor
from apps.core.sealed import is_lost


def lost_secrets(actor: Actor) -> list[str]:
    actor.require_site_admin()
    return [item for item, sealed in _sealed_items() if is_lost(sealed)]


def _sealed_items() -> Iterator[tuple[str, str]]:
    for name, data in Authenticator.objects.filter(type=Authenticator.Type.TOTP).values_list("user__username", "data"):
        yield f"the authenticator app and recovery codes of {name}", data["secret"]
