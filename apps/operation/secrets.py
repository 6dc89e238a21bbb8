"""What is stored encrypted, and so is lost with the secret key. It stays in place, in case the key turns up."""

from collections.abc import Iterator

from allauth.mfa.models import Authenticator

from apps.core.actor import Actor
from apps.core.sealed import is_lost
from apps.imports.models import Source
from apps.notifications.models import Webhook


def lost_secrets(actor: Actor) -> list[str]:
    actor.require_site_admin()
    return [item for item, sealed in _sealed_items() if is_lost(sealed)]


def _sealed_items() -> Iterator[tuple[str, str]]:
    for name, data in Authenticator.objects.filter(type=Authenticator.Type.TOTP).values_list("user__username", "data"):
        yield f"the authenticator app and recovery codes of {name}", data["secret"]
    for url, collection, sealed in Source.objects.values_list("url", "collection__name", "credential"):
        yield f"the credential for {url}, a source of {collection}", sealed
    for collection, sealed in Webhook.objects.values_list("collection__name", "sealed_secret"):
        yield f"a webhook of {collection}", sealed
