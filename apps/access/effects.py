"""Describes the effects of a change to access, as sentences for confirmations and results."""

from collections.abc import Iterator, Sequence

from django.template.defaultfilters import pluralize

from apps.access.models import Collection, Grant, Role, Visibility
from apps.access.policy import consent_terms, describe_policy, effective_policy, needs_consent, stated_policy
from apps.access.selectors import active_owners, collections_for, owned_only_through, role_on
from apps.accounts.credentials import actor_for_user
from apps.accounts.models import Group, User
from apps.accounts.selectors import is_sign_up_open
from apps.core.actor import Actor

_MAX_NAMED = 10
# This is what stops for someone who falls below each role.
_ENDS_BELOW = {
    Role.READER: "their machines remove the skills at the next sync",
    Role.EDITOR: "import sources that act for them stop",
    Role.REVIEWER: "their approvals and requests on waiting changes stop counting",
    Role.OWNER: "webhooks that act for them stop, and their waiting moves and links cannot be approved",
}
_WITHOUT_ANOTHER_ROLE = "Unless they have such a role in another way"
_PILOTS_WAIT = "A pilot that is running reaches nobody, and waits for a reviewer to promote or stop it."


def effects_of_settings(before: Collection, after: Collection) -> list[str]:
    effects = []
    if after.name != before.name:
        effects.append(
            f"{before.name} is now called {after.name}. The old name stays reserved, "
            "and projects that name it go on working. If it is published to claude.ai, its plugin there is renamed."
        )
    effects += _effects_on_readers(before, after)
    effects += _effects_of_requiring(before, after)
    effects += _effects_of_managing(before, after)
    effects += _effects_on_review(before, after)
    effects += _effects_on_pilots(before, after)
    effects += effects_on_consent(before, after)
    if needs_consent(after) and not needs_consent(before):
        effects.append("This is below the site's default, so it cannot be shared until a site admin consents.")
    return effects


def effects_on_consent(before: Collection, after: Collection) -> list[str]:
    """Say if an admin has consented, by sharing a collection or by lowering the policy of a shared one."""
    has_consented = before.accepted_policy != after.accepted_policy or (
        needs_consent(before) and before.holds_unvetted_content and not after.holds_unvetted_content
    )
    if not has_consented:
        return []
    terms = describe_policy(stated_policy(after))
    return [f"As a site admin, you consented to sharing it under this policy: {terms}."]


def effects_of_consenting(collection: Collection) -> list[str]:
    if not needs_consent(collection):
        return [f"{collection.name} needs no consent."]
    return [f"The owner of {collection.name} may share it with anyone, on these terms: {consent_terms(collection)}."]


def _effects_on_readers(before: Collection, after: Collection) -> Iterator[str]:
    is_internal = after.visibility == Visibility.INTERNAL
    if before.visibility != after.visibility and is_internal:
        yield "Everyone who is signed in can now read it."
        if is_sign_up_open():
            yield "Sign-up is open, so that is anyone who can reach this site."
    elif before.visibility != after.visibility:
        yield (
            "Only its members and site admins can now read it, and other people's machines remove its skills at the "
            "next sync. A skill that is also in another collection can still be read there."
        )
    if after.is_default and (not before.is_default or (is_internal and before.visibility != after.visibility)):
        yield "It is a default collection, so everyone who can read it receives it at the next sync."
    elif before.is_default and not (after.is_default or after.is_required):
        yield "Only its members, and those who name it, now receive it. Other machines remove its skills."
    if before.max_offline_hours != after.max_offline_hours:
        hours = after.max_offline_hours
        yield (
            f"A machine that has not synced for {hours:,} hour{pluralize(hours)} now sets its skills aside."
            if hours
            else "A machine now keeps its skills however long it is offline."
        )


def _effects_of_requiring(before: Collection, after: Collection) -> Iterator[str]:
    is_internal = after.visibility == Visibility.INTERNAL
    if after.is_required and (not before.is_required or (is_internal and before.visibility != after.visibility)):
        readers = "everyone on this site" if is_internal else "each member and site admin"
        yield f"It is required, so {readers} receives it in every project at the next sync, and cannot remove it."
    if after.is_required and not before.is_required:
        yield "Only a site admin can now change its visibility or groups, replace its manager, or weaken its policy."
    elif before.is_required and not after.is_required:
        yield "It is no longer required, so machines keep its skills only where they ask for them."


def _effects_of_managing(before: Collection, after: Collection) -> Iterator[str]:
    if after.managed_by and after.managed_by != before.managed_by:
        yield (
            f"Only {after.managed_by} can now propose changes here, so other people's drafts, imports and updates are "
            "refused. Changes that already wait can still be approved, and withdrawal and rollback still act at once."
        )
    elif before.managed_by and not after.managed_by:
        yield "Every editor can propose changes again."
    if after.managed_by and (after.managed_by, after.source_url) != (before.managed_by, before.source_url):
        url = after.source_url
        yield f"The pages lead to {url}." if url else "Give the repository's address, so that the pages can lead there."


def _effects_on_review(before: Collection, after: Collection) -> Iterator[str]:
    old, new = effective_policy(before), effective_policy(after)
    if old != new:
        yield f"The policy is now: {describe_policy(new)}."
        if new.needs_no_review and not old.needs_no_review:
            yield "A save that passes the scan goes live at once, unless its skill is also in a stricter collection."
        if added := sorted(set(new.required_checks) - set(old.required_checks)):
            yield (
                f"Each change now needs a pass from {_join_names(added)}, or an owner's waiver. "
                "No new webhook is sent for the changes that already wait."
            )
        if not old.satisfies(new):
            yield "The changes that are waiting must meet it too, as must those of skills that are linked here."
        if not new.satisfies(old):
            yield "No waiting change goes live because of this: each still needs a reviewer."
    if before.sends_to_model != after.sends_to_model:
        sent = "may now be" if after.sends_to_model else "are no longer"
        yield f"Its skills, waiting changes and feedback {sent} sent to the model."
    elif before.allow_model and not after.allow_model:
        yield "Its content is still sent to the model, because changes must pass an eval."


def _effects_on_pilots(before: Collection, after: Collection) -> Iterator[str]:
    group, hours = after.pilot_group, after.pilot_hours
    if group is None:
        if before.pilot_group_id:
            yield f"An approved update now goes live for everyone. {_PILOTS_WAIT}"
        return
    if group.pk != before.pilot_group_id:
        yield f"An approved update now goes first to the members of {group} who can read it, as does a running pilot."
        if not group.members.filter(is_active=True).exists():
            yield "The group has no active member, so nobody tries a pilot for now."
    if (group.pk, hours) != (before.pilot_group_id, before.pilot_hours):
        yield (
            f"A pilot is promoted by itself {hours:,} hour{pluralize(hours)} after it began, even one that runs now."
            if hours
            else "A pilot waits until a reviewer promotes it."
        )


def effects_of_granting(before: Collection, grant: Grant, earlier: Grant | None) -> list[str]:
    """Describe a grant that has been made. `before` and `earlier` are the collection and the grant from before."""
    holder, after = grant.user or grant.group, Collection.objects.get(pk=before.pk)
    replaced = f", in place of {earlier.get_role_display()}" if earlier and earlier.role != grant.role else ""
    effects = [f"{holder} now has the {grant.get_role_display()} role on {after.name}{replaced}."]
    if earlier:
        effects += effects_of_grant_change(after, earlier, Role(grant.role))
    if grant.user and not grant.user.is_active:
        effects.append("They are deactivated, so the role does nothing for now.")
    elif grant.group and not grant.group.members.filter(is_active=True).exists():
        effects.append("The group has no active member, so the role does nothing for now.")
    elif after.is_required and not earlier:
        effects.append("It is required, so they receive it in every project at their next sync.")
    return [*effects, *effects_on_consent(before, after)]


def effects_of_removing(grant: Grant, collection: Collection) -> list[str]:
    """Describe the removal of a grant. It makes no query, so that a list can show it for each row."""
    is_internal = collection.visibility == Visibility.INTERNAL
    ended = _what_ends(Role(grant.role), Role.READER if is_internal else None)
    effects = [f"{_WITHOUT_ANOTHER_ROLE}, {ended}."] if ended else []
    if is_internal:
        receives = "" if collection.is_default or collection.is_required else ", but receive it only where they name it"
        effects.append(f"It is internal, so they can still read it{receives}.")
    return effects + _effects_on_manager(collection, grant, None)


def _effects_on_manager(collection: Collection, grant: Grant, role: Role | None) -> list[str]:
    if grant.user_id and grant.user_id == collection.managed_by_id and (role or 0) < Role.EDITOR <= grant.role:
        return ["They manage it, so without the editor role nobody can propose there until it has another manager."]
    return []


def effects_of_grant_change(collection: Collection, earlier: Grant, role: Role | None) -> list[str]:
    """Describe what followed when the grant `earlier` was changed to `role`, or was removed if that is None."""
    effects = []
    if role is None:
        effects = effects_of_removing(earlier, collection)
    elif ended := _what_ends(Role(earlier.role), role):
        effects = [f"{_WITHOUT_ANOTHER_ROLE}, {ended}.", *_effects_on_manager(collection, earlier, role)]
    remaining = role_on(actor_for_user(earlier.user), collection) if earlier.user and earlier.user.is_active else None
    if remaining and remaining > (role or (Role.READER if collection.visibility == Visibility.INTERNAL else 0)):
        ended = _what_ends(Role(earlier.role), remaining)
        effects = [f"They still have the {remaining.label} role, through a group or as a site admin."]
        effects += [f"From now on, {ended}."] if ended else []
        effects += _effects_on_manager(collection, earlier, remaining)
    owners = active_owners([collection]).get(collection.name, [])
    if earlier.role == Role.OWNER and all(owner.is_service for owner in owners):
        effects += left_without_owner([collection.name])
    return effects


def effects_of_joining_group(actor: Actor, group: Group) -> list[str]:
    grants = _group_grants(actor, group)
    return [f"A member has what the group gives: {_describe_roles(grants)}."] if grants else []


def effects_of_leaving_group(actor: Actor, group: Group, member: User | None) -> list[str]:
    """Describe what `member` loses by leaving. With no member, describe what holds for any of them."""
    effects = _effects_of_losing_grants(actor, group, "They lose")
    if member:
        effects += left_without_owner(owned_only_through(actor, group, member))
    from_provider = group.membership_set.exclude(provider="")
    if (from_provider.filter(user=member) if member else from_provider).exists():
        effects.append("If their sign-in provider still lists the group, they join it again at their next sign-in.")
    return effects


def effects_of_deleting_group(actor: Actor, group: Group) -> list[str]:
    effects = _effects_of_losing_grants(actor, group, "Its members lose")
    effects += left_without_owner(owned_only_through(actor, group))
    if piloted := sorted(collections_for(actor).filter(pilot_group=group).values_list("name", flat=True)):
        effects.append(f"This leaves {_join_names(piloted)} with no pilot group. {_PILOTS_WAIT}")
    if group.membership_set.exclude(provider="").exists():
        effects.append("If a sign-in provider still lists it, a member's next sign-in makes it again, with no roles.")
    return effects


def _group_grants(actor: Actor, group: Group) -> list[Grant]:
    grants = Grant.objects.filter(group=group, collection__in=collections_for(actor))
    return list(grants.select_related("collection").order_by("-role", "collection__name"))


def _describe_roles(grants: Sequence[Grant]) -> str:
    return _join_names([f"{grant.get_role_display()} on {grant.collection.name}" for grant in grants])


def _effects_of_losing_grants(actor: Actor, group: Group, who_loses: str) -> list[str]:
    if not (grants := _group_grants(actor, group)):
        return ["The group has no role on any collection."]
    return [
        f"{who_loses} what the group gives: {_describe_roles(grants)}.",
        f"{_WITHOUT_ANOTHER_ROLE}, {_what_ends(Role(grants[0].role), None)}.",
    ]


def effects_of_deactivating(user: User, owned_alone: Sequence[str]) -> list[str]:
    """Describe a deactivation. `owned_alone` is the user's entry in `selectors.owned_alone`."""
    return [
        f"They are signed out everywhere, and their tokens{', invitations' if user.is_admin else ''} and paired "
        "browsers end for good, so their machines take the skills out of use.",
        "Their approvals and requests on waiting changes stop counting, and webhooks and import sources that act for "
        "them stop, as do changes to a collection that they manage. What they wrote stays.",
        *left_without_owner(owned_alone),
    ]


def effects_of_reactivating(user: User) -> list[str]:
    return [
        f"Their roles{', their rights as a site admin' if user.is_admin else ''} and their approvals of waiting "
        "changes hold again. Their tokens stay revoked."
    ]


def effects_of_admin_rights(is_given: bool) -> list[str]:
    if is_given:
        return ["A site admin acts as owner of every collection, with their tokens too, and manages all accounts."]
    return [
        "They keep the roles that they were granted, and their open invitations end.",
        f"On other collections, {_what_ends(Role.OWNER, None)}.",
    ]


def left_without_owner(names: Sequence[str]) -> list[str]:
    if not names:
        return []
    return [f"This leaves {_join_names(names)} with no person as owner, so a site admin must name one."]


def _what_ends(before: Role, after: Role | None) -> str:
    return "; ".join(ending for role, ending in _ENDS_BELOW.items() if (after or 0) < role <= before)


def _join_names(names: Sequence[str]) -> str:
    more = len(names) - _MAX_NAMED
    return ", ".join(names[:_MAX_NAMED]) + (f" and {more:,} more" if more > 0 else "")
