from uuid import UUID

from django.core import signing
from django.db.models import QuerySet

from apps.accounts.models import Group, Token, User
from apps.core.actor import Actor, Scope
from apps.core.errors import NotFound
from apps.core.selectors import position

_WELCOME_SALT = "skillnote.first-admin"
_WELCOME_SECONDS = 24 * 3600


def users(actor: Actor) -> QuerySet[User]:
    actor.require_site_admin()
    return User.objects.order_by("username")


def groups(actor: Actor) -> QuerySet[Group]:
    actor.require_site_admin()
    return Group.objects.order_by("name").prefetch_related("members")


def get_user(actor: Actor, name: str) -> User:
    """For those who manage members: they name a user, but cannot list them."""
    actor.require(Scope.ADMIN)
    user = User.objects.filter(username__iexact=name).first()
    if user is None:
        raise NotFound(f"There is no user named {name}.", "USER_NOT_FOUND")
    return user


def get_group(actor: Actor, name: str) -> Group:
    actor.require(Scope.ADMIN)
    group = Group.objects.filter(name__iexact=name).first()
    if group is None:
        raise NotFound(f"There is no group named {name}.", "GROUP_NOT_FOUND")
    return group


def tokens(actor: Actor) -> QuerySet[Token]:
    """Everyone's for a site admin, and otherwise one's own. A narrowed token sees only itself."""
    found = Token.objects.select_related("user").order_by("-created_at")
    if actor.administers_site:
        return found
    if actor.token_id and not (actor.has(Scope.ADMIN) and actor.collection_ids is None):
        return found.filter(pk=actor.token_id)
    return found.filter(user_id=actor.require_user())


def get_token(actor: Actor, token_id: UUID) -> Token:
    token = tokens(actor).filter(pk=token_id).first()
    if token is None:
        raise NotFound("There is no such token.", "TOKEN_NOT_FOUND")
    return token


def site_has_one_person() -> bool:
    """Deactivated people count, or deactivating the others would be a way round review."""
    return User.objects.filter(is_service=False)[:2].count() < 2


def site_has_admin() -> bool:
    return User.objects.filter(is_admin=True).exists()


def welcome_code() -> str:
    """The secret in the link that creates the first admin. It works for a day, until there is one."""
    return signing.dumps(position().epoch, salt=_WELCOME_SALT).replace(":", ".")


def check_welcome_code(code: str) -> None:
    try:
        epoch = signing.loads(code.replace(".", ":"), salt=_WELCOME_SALT, max_age=_WELCOME_SECONDS)
    except signing.BadSignature:
        epoch = None
    if epoch != position().epoch or site_has_admin():
        raise NotFound("This link has been used or has expired. While there is no admin, each start prints one.")
