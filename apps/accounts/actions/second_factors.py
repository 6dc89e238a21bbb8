from allauth.mfa.models import Authenticator

from apps.accounts.selectors import get_user
from apps.core.actor import Actor
from apps.core.errors import Conflict, Forbidden
from apps.core.events import record, recorded


@recorded()
def reset_second_factor(*, actor: Actor, username: str) -> None:
    """For someone who has lost both their phone and their recovery codes."""
    actor.require_site_admin()
    actor.require_no_token("reset a second factor")
    user = get_user(actor, username)
    if user.pk == actor.user_id:
        raise Forbidden("Ask another admin, or run `skillnote manage reset_second_factor` on the server.")
    if not Authenticator.objects.filter(user=user).delete()[0]:
        raise Conflict(f"{user.username} has no second factor.")
    record(actor, "user.second_factor_removed", user.username)
