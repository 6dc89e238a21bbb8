"""Links to sign-in providers, and the groups that come with them."""

import re
from itertools import count

from allauth.socialaccount.models import SocialAccount
from django.db import IntegrityError

from apps.accounts.actions.users import checked_email, newcomer
from apps.accounts.credentials import actor_for_user
from apps.accounts.models import Group, Membership, User
from apps.accounts.providers import Identity, providers
from apps.accounts.selectors import provider_links
from apps.core.actor import Actor
from apps.core.errors import Conflict, NotFound
from apps.core.events import record, recorded


def newcomer_from(identity: Identity) -> User:
    """Neither a name nor an address leads to an existing account: only its owner can link a provider to it."""
    if identity.email and User.objects.filter(email__iexact=identity.email).exists():
        text = f"An account here has the address {identity.email}. Sign in to it, and link this provider under Account."
        raise Conflict(text, "EMAIL_TAKEN")
    wanted = re.sub(r"[^A-Za-z0-9_.@+-]+", "-", identity.name).strip("_.@+-")[:140] or "user"
    names = (wanted if number == 1 else f"{wanted}-{number}" for number in count(1))
    person = newcomer(next(name for name in names if not User.objects.filter(username__iexact=name).exists()), None)
    person.email = checked_email(identity.email)
    return person


def link_provider(*, actor: Actor, identity: Identity) -> SocialAccount:
    actor.require_no_token("link a provider")
    try:
        with recorded():
            user = _locked(actor.require_user())
            link = provider_links(actor).get(identity.provider)
            if link is None:
                link = SocialAccount.objects.create(user=user, provider=identity.provider, uid=identity.uid)
                record(actor, "user.provider_linked", user.username, provider=identity.provider, uid=identity.uid)
            elif link.uid != identity.uid:
                raise Conflict("You have linked another account at this provider. Unlink it first.")
            follow_provider_groups(user=user, provider=identity.provider, names=identity.groups)
    except IntegrityError as error:
        raise Conflict("That account at the provider is linked to someone else here.") from error
    return link


@recorded()
def unlink_provider(*, actor: Actor, provider: str) -> None:
    """Its groups go too, since it could no longer take them away."""
    actor.require_no_token("unlink a provider")
    user, links = _locked(actor.require_user()), provider_links(actor)
    if provider not in links:
        raise NotFound("You have not linked that provider.")
    if not user.has_usable_password() and not (set(links) - {provider}) & set(providers()):
        raise Conflict("This is your only way to sign in, so it cannot be unlinked.")
    links[provider].delete()
    record(actor, "user.provider_unlinked", user.username, provider=provider)
    follow_provider_groups(user=user, provider=provider, names=frozenset())


@recorded()
def follow_provider_groups(*, user: User, provider: str, names: frozenset[str]) -> None:
    """Once a provider has vouched for a membership, it ends when the provider stops, whoever first added it."""
    actor, groups = actor_for_user(_locked(user.pk)), []
    for name in sorted(names):
        group, is_new = Group.objects.get_or_create(name__iexact=name, defaults={"name": name})
        if is_new:
            record(actor, "group.created", name, provider=provider)
        if Membership.objects.update_or_create(group=group, user=user, defaults={"provider": provider})[1]:
            record(actor, "group.member_added", group.name, user=user.username, provider=provider)
        groups.append(group)
    for lost in Membership.objects.filter(user=user, provider=provider).exclude(group__in=groups):
        record(actor, "group.member_removed", lost.group.name, user=user.username, provider=provider)
        lost.delete()


def _locked(user_id: int) -> User:
    return User.objects.select_for_update(no_key=True).get(pk=user_id)
