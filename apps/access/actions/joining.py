"""How people join the site, with the role that their invitation carries."""

from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.db.models import QuerySet

from apps.access.actions.collections import CollectionSettings, update_collection
from apps.access.actions.consent import consent_to_policy, needs_consent
from apps.access.actions.grants import ROLES, set_grant
from apps.access.models import Collection
from apps.access.selectors import collections_for, get_collection
from apps.accounts.actions import link_provider, revoke_invitation
from apps.accounts.actions.invitations import create_invitation, mail_invitation, use_invitation
from apps.accounts.actions.providers import newcomer_from
from apps.accounts.actions.users import admit, newcomer
from apps.accounts.credentials import actor_for_user
from apps.accounts.models import Invitation, User
from apps.accounts.providers import Identity
from apps.accounts.selectors import get_invitation, is_sign_up_open, site_has_one_person, usable_invitations
from apps.core.actor import Actor
from apps.core.errors import Forbidden, Invalid, Unavailable
from apps.core.events import recorded


@dataclass(frozen=True)
class Invited:
    invitation: Invitation
    path: str | None  # None for a token: with the link it could make an account, and so more tokens.
    is_mailed: bool = False
    mail_failure: str = ""


@dataclass(frozen=True)
class Joined:
    user: User
    warning: str = ""


def self_approving_collections(actor: Actor) -> QuerySet[Collection]:
    """Those where self-approval is on only because the site has one person."""
    unstated = collections_for(actor).filter(allow_self_approval=None).order_by("name")
    return unstated if site_has_one_person() else unstated.none()


def invite_person(
    *,
    actor: Actor,
    email: str = "",
    is_admin: bool = False,
    collection: str = "",
    role: str = "",
    self_approval: bool | None = None,
) -> Invited:
    """`self_approval` is stated on the `self_approving_collections`. With None it ends there when someone joins."""
    actor.require_site_admin()
    if (collection or role) and not (collection and role in ROLES):
        raise Invalid(f"Give a collection and a role together. The role is one of {', '.join(ROLES)}.")
    with recorded():
        if self_approval is not None:
            _state_self_approval(actor, self_approval)
        target = get_collection(actor, collection) if collection else None
        if target and needs_consent(target):
            consent_to_policy(actor=actor, name=target.name)  # As an admin does who adds a member.
        invitation, path = create_invitation(
            actor=actor, email=email, is_admin=is_admin, collection_id=target.pk if target else None, role=role
        )
    if not (invitation.email and settings.SENDS_MAIL):
        return Invited(invitation, path)
    try:
        mail_invitation(invitation, path)
    except Unavailable as failure:
        if actor.token_id is None:
            return Invited(invitation, path, mail_failure=failure.message)
        revoke_invitation(actor=actor, invitation_id=invitation.pk)
        raise
    return Invited(invitation, None if actor.token_id else path, is_mailed=True)


def _state_self_approval(actor: Actor, allowed: bool) -> None:
    for collection in self_approving_collections(actor):
        update_collection(actor=actor, name=collection.name, chosen=CollectionSettings(allow_self_approval=allowed))


def invited_collection(invitation: Invitation) -> Collection | None:
    return collections_for(actor_for_user(invitation.inviter)).filter(pk=invitation.collection_id or 0).first()


def accept_invitation(*, code: str, username: str, password: str) -> Joined:
    return _accept(get_invitation(code), newcomer(username, password))


@recorded()
def join_through_provider(*, identity: Identity, code: str = "") -> tuple[Joined, Any]:
    """A new account, and its link to the provider. An invitation is found by its link or by a verified address."""
    person = newcomer_from(identity)
    addressed = usable_invitations().filter(email__iexact=identity.email).exclude(email="")
    if invitation := get_invitation(code) if code else addressed.first():
        joined = _accept(invitation, person)
    elif identity.may_sign_up or is_sign_up_open():
        joined = Joined(admit(person, through=identity.provider))
    else:
        text = "You have no account here, and sign-up is closed. Ask an admin for an invitation."
        raise Forbidden(text, "SIGN_UP_CLOSED")
    return joined, link_provider(actor=actor_for_user(joined.user), identity=identity)


@recorded()
def _accept(invitation: Invitation, person: User) -> Joined:
    user = use_invitation(invitation=invitation, person=person)
    if invitation.collection_id is None:
        return Joined(user)
    collection = invited_collection(invitation)
    # The grant is made in the inviter's name, and must not consent to a policy that they never saw.
    if collection is None or needs_consent(collection):
        return Joined(user, "The collection in your invitation has changed, so ask its owner to add you.")
    inviter = actor_for_user(invitation.inviter)
    set_grant(actor=inviter, collection_name=collection.name, member=user.username, role=invitation.role)
    return Joined(user)
