"""Creating collections, granting roles, consenting to a weak policy, and inviting people.

An owner may set a policy below the site's default. Sharing the collection then needs a site admin's consent.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.db import IntegrityError, transaction
from django.db.models import Q, QuerySet
from django.utils import timezone
from django.utils.text import slugify

from apps.access import events, selectors
from apps.access.effects import effects_of_consenting
from apps.access.models import Collection, CollectionName, Grant, Role, Visibility
from apps.access.policy import consent_terms, has_unaccepted_policy, needs_consent, site_default, stated_policy
from apps.access.settings import (
    CollectionSettings,
    apply_settings,
    require_able_manager,
    require_admin_if_required,
    setting_value,
)
from apps.accounts import actions as account_actions
from apps.accounts import selectors as account_selectors
from apps.accounts.credentials import actor_for_user
from apps.accounts.models import Group, Invitation, User
from apps.accounts.provider_actions import build_user_from_identity, link_provider, unlink_provider
from apps.accounts.providers import Identity
from apps.core.actor import Actor, Scope
from apps.core.errors import Conflict, Forbidden, Invalid, NotFound, Unavailable, errors_for_field
from apps.core.events import record, recorded
from apps.core.prepared import prepared
from apps.core.queries import first_or_404, lock_rows
from apps.core.signals import collection_deleted

ROLES = {role.label: role for role in Role}
_NAME = re.compile(r"[a-z0-9_-]{1,128}")


@recorded()
def create_collection(*, actor: Actor, name: str, chosen: CollectionSettings | None = None) -> Collection:
    """Create a collection that the actor owns. The owner of a deleted collection can reuse its name this way."""
    actor.require(Scope.WRITE, Scope.ADMIN)
    if actor.collection_ids is not None:
        raise Forbidden("A token that is limited to collections cannot create one.")
    selectors.require_may_create_collections(actor)
    name = _checked_name(name)
    collection = Collection(name=name, required_approvals=settings.DEFAULT_APPROVALS, source_url="")
    collection.accepted_policy = site_default().as_json()
    apply_settings(actor, collection, chosen or CollectionSettings())
    if not stated_policy(collection).satisfies(site_default()):
        actor.require(Scope.ADMIN)
    if earlier := _find_own_deleted_collection(actor, name):
        collection.pk, collection.holds_unvetted_content = earlier.pk, earlier.holds_unvetted_content
        earlier.grants.all().delete()
    collection.save()
    _claim_name(collection, name)
    Grant.objects.create(collection=collection, user_id=actor.require_user(), role=Role.OWNER)
    require_able_manager(collection)
    stated = {**stated_policy(collection).as_json(), "allow_model": collection.allow_model}
    for field in ("is_required", "managed_by", "source_url", "pilot_group", "pilot_hours"):
        if value := setting_value(collection, field):
            stated[field] = value
    record(actor, events.COLLECTION_CREATED, name, collection_id=collection.pk, **stated)
    require_consent_if_shared(actor, collection)
    return collection


@recorded()
def update_collection(
    *, actor: Actor, name: str, chosen: CollectionSettings, new_name: str | None = None, shown_terms: str | None = None
) -> Collection:
    """Change a collection's settings or name. A weaker policy does not make any waiting change go live."""
    collection = lock_owned_collection(actor, name, Scope.WRITE, Scope.ADMIN)
    changes_settings = bool(set(chosen.given()) - {"description"})
    if new_name is not None or changes_settings:
        actor.require(Scope.ADMIN)
    if changes_settings:
        require_terms_as_shown(actor, collection, shown_terms)
    before = {field: setting_value(collection, field) for field in ("name", *chosen.given())}
    apply_settings(actor, collection, chosen)
    if new_name is not None:
        collection.name = _checked_name(new_name)
        _claim_name(collection, collection.name)
    changed = {field: [old, setting_value(collection, field)] for field, old in before.items()}
    if changed := {field: pair for field, pair in changed.items() if pair[0] != pair[1]}:
        collection.save()
        record(actor, events.COLLECTION_UPDATED, collection.name, collection_id=collection.pk, changed=changed)
    if "managed_by" in changed:
        require_able_manager(collection)
    if set(changed) - {"name", "description"}:
        require_consent_if_shared(actor, collection)
    return collection


def mark_collection_deleted(actor: Actor, collection: Collection) -> None:
    """Mark a collection as deleted. Its row stays, for the history of its skills and to keep its names reserved."""
    collection.deleted_at = timezone.now()
    collection.save()
    collection_deleted.send(None, collection_id=collection.pk)
    record(actor, events.COLLECTION_DELETED, collection.name, collection_id=collection.pk)


@recorded()
def free_collection_name(*, actor: Actor, name: str) -> None:
    actor.require_site_admin()
    reserved = first_or_404(
        CollectionName.objects.select_related("collection").filter(name=name.lower()),
        f"The name {name} is not reserved.",
    )
    if reserved.collection.name == reserved.name and not reserved.collection.deleted_at:
        raise Conflict(f"{name} is in use; rename or delete the collection first.", "NAME_IN_USE")
    record(actor, events.COLLECTION_NAME_FREED, reserved.name, collection_id=reserved.collection_id)
    reserved.delete()


def _checked_name(name: str) -> str:
    if not _NAME.fullmatch(name := name.strip()):
        example = slugify(re.sub(r"[./\\]", " ", name[:200]))[:128] or "my-team"
        text = f"A collection's name is 1 to 128 lower-case letters, digits, _ and -, with no spaces. Try {example}."
        raise Invalid(text, "COLLECTION_NAME_INVALID", field="name")
    return name


def _find_own_deleted_collection(actor: Actor, name: str) -> Collection | None:
    deleted = Collection.objects.select_for_update(no_key=True, of=["self"]).exclude(deleted_at=None)
    earlier = deleted.filter(names__name=name).first()
    is_theirs = Q(user=actor.require_user()) | Q(group__members=actor.require_user())
    if earlier and (actor.is_admin or earlier.grants.filter(is_theirs, role=Role.OWNER).exists()):
        return earlier
    return None


def _claim_name(collection: Collection, name: str) -> None:
    try:
        with transaction.atomic():
            CollectionName.objects.get_or_create(name=name, collection=collection)
    except IntegrityError as error:
        raise Conflict(f"The collection name {name} is taken.", "COLLECTION_EXISTS", field="name") from error


@recorded()
def add_member(
    *,
    actor: Actor,
    collection_name: str,
    member: str,
    role: str,
    is_group: bool = False,
    shown_terms: str | None = None,
) -> Grant:
    """Grant a role. Unlike `set_grant`, it refuses to replace one. See `require_terms_as_shown` for `shown_terms`."""
    collection = lock_owned_collection(actor, collection_name, Scope.ADMIN)
    if existing := collection.grants.filter(**_member_filter(actor, member, is_group)).first():
        text = f"{existing.user or existing.group} is already a member, with the {existing.get_role_display()} role."
        raise Conflict(f"{text} Nothing was changed.", "ALREADY_MEMBER", field="member")
    return set_grant(
        actor=actor,
        collection_name=collection_name,
        member=member,
        role=role,
        is_group=is_group,
        shown_terms=shown_terms,
    )


@recorded()
def set_grant(
    *,
    actor: Actor,
    collection_name: str,
    member: str,
    role: str,
    is_group: bool = False,
    shown_terms: str | None = None,
) -> Grant:
    collection = lock_owned_collection(actor, collection_name, Scope.ADMIN)
    require_terms_as_shown(actor, collection, shown_terms)
    if role not in ROLES:
        raise Invalid(f"The role is one of {', '.join(ROLES)}.", field="role")
    holder = _member_filter(actor, member, is_group)
    if is_group and not collection.grants.filter(**holder).exists():
        require_admin_if_required(actor, collection, "add a group")
    with keeping_an_owner(actor, [collection]):
        grant, _ = Grant.objects.update_or_create(collection=collection, defaults={"role": ROLES[role]}, **holder)
    names: dict[str, Any] = {kind: str(account) for kind, account in holder.items()}
    record(actor, events.GRANT_SET, collection.name, collection_id=collection.pk, role=role, **names)
    require_consent_if_shared(actor, collection)
    return grant


@recorded()
def remove_grant(
    *, actor: Actor, collection_name: str, member: str, is_group: bool = False, shown_role: str = ""
) -> None:
    """Remove a member. With `shown_role`, raise `Conflict` if they have since been given another role."""
    collection = lock_owned_collection(actor, collection_name, Scope.ADMIN)
    holder = _member_filter(actor, member, is_group)
    grant = collection.grants.filter(**holder).first()
    if grant is None:
        return
    if shown_role not in ("", grant.get_role_display()):
        text = f"{member} was given the {grant.get_role_display()} role after you opened the page, and was not removed."
        raise Conflict(text, "ROLE_CHANGED")
    if is_group:
        require_admin_if_required(actor, collection, "remove a group")
    with keeping_an_owner(actor, [collection]):
        grant.delete()
    names: dict[str, Any] = {kind: str(account) for kind, account in holder.items()}
    record(actor, events.GRANT_REMOVED, collection.name, collection_id=collection.pk, **names)


def record_group_grants_removed(actor: Actor, group: Group, **signal: object) -> None:
    """Record the end of a deleted group's grants, since owners see only their own collections' events."""
    for collection in Collection.objects.filter(grants__group=group, deleted_at=None).order_by("pk"):
        record(actor, events.GRANT_REMOVED, collection.name, collection_id=collection.pk, group=group.name)


def remove_pilot_group(actor: Actor, group: Group, **signal: object) -> None:
    """Take a deleted group out of the collections that it pilots, so that their owners see it in the log."""
    piloted = list(group.piloting.order_by("pk"))
    lock_collections(piloted)
    for collection in piloted:
        if collection.pilot_group_id == group.pk:
            collection.pilot_group = None
            collection.save()
            changed = {"pilot_group": [group.name, ""]}
            record(actor, events.COLLECTION_UPDATED, collection.name, collection_id=collection.pk, changed=changed)


@contextmanager
def keeping_an_owner(actor: Actor, locked: Sequence[Collection]) -> Iterator[None]:
    """Raise `Conflict` if the block removes a collection's last owner. Admins may, since they can always name one."""
    before = {} if actor.is_admin else selectors.active_owners(locked)
    yield
    after = selectors.active_owners(locked) if before else {}
    for name, owners in sorted(before.items()):
        if selectors.loses_last_owner(owners, after.get(name, [])):
            raise Conflict(
                f"{name} needs an owner; make someone else one first. Deactivated people and service accounts do not "
                "count, and neither does a group that has nobody else in it.",
                "LAST_OWNER",
            )


def _member_filter(actor: Actor, member: str, is_group: bool) -> dict[str, Any]:
    with errors_for_field("member"):
        if is_group:
            return {"group": account_selectors.get_group(actor, member)}
        return {"user": account_selectors.get_user(actor, member)}


@recorded()
def consent_to_policy(*, actor: Actor, name: str, shown_terms: str | None = None) -> Collection:
    collection = lock_owned_collection(actor, name, Scope.ADMIN)
    if not actor.is_admin:
        raise Forbidden("Only a site admin can consent to a weaker policy.")
    require_terms_as_shown(actor, collection, shown_terms)
    _save_consent(actor, collection)
    return collection


def require_consent_if_shared(actor: Actor, collection: Collection) -> None:
    """Raise `Forbidden` if the collection is shared and lacks the consent that it needs.

    Call it after changing members, visibility or policy. If the actor is an admin, their consent is recorded instead.
    """
    if not needs_consent(collection) or not _is_shared(collection):
        return
    if not (actor.is_admin and actor.has(Scope.ADMIN)):
        raise Forbidden(
            f"{collection.name} has, or holds skills from, a review policy below the site's default. "
            "A site admin must consent before anyone but its owner can read it.",
            "CONSENT_REQUIRED",
        )
    _save_consent(actor, collection)


def require_terms_as_shown(actor: Actor, collection: Collection, shown_terms: str | None) -> None:
    """Raise `Conflict` if an admin would consent to other terms than their page showed. None skips the check."""
    terms = consent_terms(collection)
    if actor.is_admin and terms and shown_terms not in (None, terms):
        raise Conflict(
            f"What you would consent to has changed since you opened the page. It is now: {terms}. "
            "Nothing was saved. Send the form again if you agree.",
            "POLICY_CHANGED",
        )


def flag_unvetted_content(collections: Iterable[Collection]) -> None:
    """Note that content has entered `collections`, so that raising a weak policy later cannot replace consent."""
    for collection in collections:
        if has_unaccepted_policy(collection) and not collection.holds_unvetted_content:
            Collection.objects.filter(pk=collection.pk).update(holds_unvetted_content=True)


def _is_shared(collection: Collection) -> bool:
    beyond_one_owner = collection.grants.count() > 1 or collection.grants.exclude(group=None, role=Role.OWNER).exists()
    return collection.is_required or collection.visibility == Visibility.INTERNAL or beyond_one_owner


def _save_consent(actor: Actor, collection: Collection) -> None:
    collection.accepted_policy = policy = stated_policy(collection).as_json()
    collection.holds_unvetted_content = False
    collection.save(update_fields=["accepted_policy", "holds_unvetted_content"])
    record(actor, events.COLLECTION_CONSENTED, collection.name, collection_id=collection.pk, **policy)


@prepared
def _collections(ids: list[int]) -> QuerySet[Collection]:
    return Collection.objects.filter(pk__in=ids)


def lock_collections(collections: Sequence[Collection]) -> None:
    """Lock `collections` and refresh them in place. Their policies and grants then hold until the transaction ends.

    Lock the skill first, and name all the collections in one call, or two writers could wait for each other.
    """
    ids = [collection.pk for collection in collections]
    lock_rows(lambda: Collection.objects.filter(pk__in=ids))
    fresh = {collection.pk: collection for collection in _collections(ids)}
    for collection in collections:
        for field in Collection._meta.concrete_fields:
            setattr(collection, field.attname, getattr(fresh[collection.pk], field.attname))


def lock_existing_collections(collections: Sequence[Collection]) -> None:
    """Lock the collections that a skill is entering, and raise `Conflict` if one has been deleted."""
    lock_collections(collections)
    if any(collection.deleted_at for collection in collections):
        raise Conflict("The collection that this would enter was deleted.", "COLLECTION_DELETED")


def lock_owned_collection(actor: Actor, name: str, *any_of: Scope) -> Collection:
    """Lock a collection that the actor owns.

    Members and policy share this lock, so that sharing a collection and weakening its policy cannot race.
    """
    seen = selectors.get_collection(actor, name)
    actor.require(*any_of)
    collection = Collection.objects.select_for_update(no_key=True).get(pk=seen.pk)
    if collection.deleted_at:
        raise NotFound(f"The collection {name} was deleted.", "COLLECTION_NOT_FOUND")
    selectors.require_role(actor, collection, Role.OWNER)
    return collection


@dataclass(frozen=True)
class InvitationResult:
    invitation: Invitation
    path: str | None  # The link's path. It is None for a token, which could use it to make an account and more tokens.
    effects: list[str]  # What else the invitation did, as sentences.
    is_mailed: bool = False
    mail_failure: str = ""


@dataclass(frozen=True)
class JoinResult:
    user: User
    warning: str = ""


def self_approving_collections(actor: Actor) -> QuerySet[Collection]:
    """Return the collections where self-approval is on only because the site has one person."""
    unstated = selectors.collections_for(actor).filter(allow_self_approval=None).order_by("name")
    return unstated if account_selectors.site_has_one_person() else unstated.none()


def invite_person(
    *,
    actor: Actor,
    email: str = "",
    is_admin: bool = False,
    collection: str = "",
    role: str = "",
    self_approval: bool | None = None,
) -> InvitationResult:
    """Create an invitation, and mail it if that is possible.

    `self_approval` is saved on the `self_approving_collections`. With None, self-approval ends there when someone
    joins.
    """
    actor.require_site_admin()
    if (collection or role) and not (collection and role in ROLES):
        raise Invalid(f"Give a collection and a role together. The role is one of {', '.join(ROLES)}.", field="role")
    effects = []
    with recorded():
        if self_approval is not None and (unstated := list(self_approving_collections(actor))):
            chosen, count = CollectionSettings(allow_self_approval=self_approval), len(unstated)
            for own in unstated:
                update_collection(actor=actor, name=own.name, chosen=chosen)
            effects.append(f"Self-approval is now {'on' if self_approval else 'off'} in your collections ({count:,}).")
        if email.strip() and account_selectors.invitations(actor).filter(email__iexact=email.strip()).exists():
            effects.append("The earlier invitation to this address no longer works.")
        with errors_for_field("collection"):
            target = selectors.get_collection(actor, collection) if collection else None
        if target and needs_consent(target):
            effects += ["You consented to a policy below the site's default.", *effects_of_consenting(target)]
            # An admin who adds a member directly consents in the same way.
            consent_to_policy(actor=actor, name=target.name)
        invitation, path = account_actions.create_invitation(
            actor=actor, email=email, is_admin=is_admin, collection_id=target.pk if target else None, role=role
        )
    if not (invitation.email and settings.SENDS_MAIL):
        return InvitationResult(invitation, path, effects)
    try:
        account_actions.mail_invitation(invitation, path)
    except Unavailable as failure:
        if actor.token_id is None:
            return InvitationResult(invitation, path, effects, mail_failure=failure.message)
        account_actions.revoke_invitation(actor=actor, invitation_id=invitation.pk)
        raise
    return InvitationResult(invitation, None if actor.token_id else path, effects, is_mailed=True)


def invited_collection(invitation: Invitation) -> Collection | None:
    readable = selectors.collections_for(actor_for_user(invitation.inviter))
    return readable.filter(pk=invitation.collection_id or 0).first()


def accept_invitation(*, code: str, username: str, password: str) -> JoinResult:
    return _accept(account_selectors.get_invitation(code), account_actions.build_user(username, password))


@recorded()
def join_through_provider(*, identity: Identity, code: str = "") -> tuple[JoinResult, Any]:
    """Create an account and link it to the provider. An invitation is found by its code or by a verified address."""
    person = build_user_from_identity(identity)
    addressed = account_selectors.usable_invitations().filter(email__iexact=identity.email).exclude(email="")
    if invitation := account_selectors.get_invitation(code) if code else addressed.first():
        joined = _accept(invitation, person)
    elif identity.may_sign_up or account_selectors.is_sign_up_open():
        joined = JoinResult(account_actions.save_new_user(person, through=identity.provider))
    else:
        text = "You have no account here, and sign-up is closed. Ask an admin for an invitation."
        raise Forbidden(text, "SIGN_UP_CLOSED")
    return joined, link_provider(actor=actor_for_user(joined.user), identity=identity)


@recorded()
def leave_provider(*, actor: Actor, provider: str) -> None:
    """Unlink a provider, unless one of its groups is what makes the actor the last owner of a collection."""
    owned = list(selectors.owned_by_grant(actor, [actor.require_user()]))
    lock_collections(owned)
    with keeping_an_owner(actor, owned):
        unlink_provider(actor=actor, provider=provider)


@recorded()
def _accept(invitation: Invitation, person: User) -> JoinResult:
    user = account_actions.use_invitation(invitation=invitation, person=person)
    if invitation.collection_id is None:
        return JoinResult(user)
    collection = invited_collection(invitation)
    # The grant is made in the inviter's name, and must not consent to a policy that they never saw.
    if collection is None or needs_consent(collection):
        return JoinResult(user, "The collection in your invitation has changed, so ask its owner to add you.")
    inviter = actor_for_user(invitation.inviter)
    set_grant(actor=inviter, collection_name=collection.name, member=user.username, role=invitation.role)
    return JoinResult(user)
