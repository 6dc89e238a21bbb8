"""A collection's settings: which values are valid, and which of them only a site admin may change."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

from django import forms
from django.conf import settings

from apps.access.models import Collection, Role, Visibility
from apps.access.policy import clean_check_name, effective_policy
from apps.access.selectors import has_role
from apps.accounts.credentials import actor_for_user
from apps.accounts.selectors import get_group, get_user
from apps.core.actor import Actor
from apps.core.errors import Forbidden, Invalid, clean_text, clean_web_address, errors_for_field

_MAX_OFFLINE_HOURS = _MAX_PILOT_HOURS = 366 * 24
_MAX_REQUIRED_CHECKS = 10


@dataclass(frozen=True)
class CollectionSettings:
    """The settings to change. None leaves a value as it is."""

    description: str | None = None
    visibility: str | None = None
    is_default: bool | None = None
    required_approvals: int | None = None
    allow_self_approval: bool | None = None
    require_eval: bool | None = None
    allow_model: bool | None = None
    max_offline_hours: int | None = None
    is_required: bool | None = None
    required_checks: Sequence[str] | None = None
    managed_by: str | None = None  # A username, or "" for nobody.
    source_url: str | None = None
    pilot_group: str | None = None  # A group's name, or "" for none.
    pilot_hours: int | None = None

    def given(self) -> dict[str, Any]:
        return {field: value for field, value in asdict(self).items() if value is not None}


class CheckNamesField(forms.CharField):
    """The names of checks, typed with commas or spaces between them."""

    def clean(self, value: Any) -> list[str]:
        return str(super().clean(value)).replace(",", " ").split()


def form_values(collection: Collection) -> dict[str, Any]:
    """Return the name and the settings as a form shows them."""
    values = {field.name: setting_value(collection, field.name) for field in fields(CollectionSettings)}
    return values | {
        "name": collection.name,
        "allow_self_approval": effective_policy(collection).allow_self_approval,
        "required_checks": ", ".join(collection.required_checks),
    }


def setting_value(collection: Collection, field: str) -> Any:
    """Return a setting as `CollectionSettings` spells it."""
    if field == "managed_by":
        return collection.managed_by.username if collection.managed_by else ""
    if field == "pilot_group":
        return collection.pilot_group.name if collection.pilot_group else ""
    return getattr(collection, field)


def apply_settings(actor: Actor, collection: Collection, chosen: CollectionSettings) -> None:
    """Check the chosen values and set them on `collection`, without saving it."""
    values = _checked_values(actor, chosen)
    if any(field in values and values[field] != getattr(collection, field) for field in ("is_default", "is_required")):
        actor.require_site_admin()
    if chosen.visibility not in (None, collection.visibility):
        require_admin_if_required(actor, collection, "change its visibility")
    # A managed collection may ask for little review here, because its repository has its own.
    if collection.managed_by and values.get("managed_by", collection.managed_by) != collection.managed_by:
        require_admin_if_required(actor, collection, "replace or remove its manager")
    earlier_policy = effective_policy(collection)
    for field, value in values.items():
        setattr(collection, field, value)
    if not effective_policy(collection).satisfies(earlier_policy):
        require_admin_if_required(actor, collection, "weaken its review policy")


def require_admin_if_required(actor: Actor, collection: Collection, what: str) -> None:
    """A required collection reaches machines unasked, so its reach and its safeguards stay as an admin saw them."""
    if collection.is_required and not actor.administers_site:
        text = f"{collection.name} is a required collection, so only a site admin can {what}."
        raise Forbidden(text, "COLLECTION_REQUIRED")


def manager_problem(collection: Collection) -> str:
    """Return why the account that manages the collection cannot propose there, or "" if nothing is wrong."""
    manager = collection.managed_by
    if manager and not manager.is_active:
        return f"{manager} is deactivated"
    if manager and not has_role(actor_for_user(manager), collection, Role.EDITOR):
        return f"{manager} does not have the editor role on {collection.name}"
    return ""


def require_able_manager(collection: Collection) -> None:
    if problem := manager_problem(collection):
        raise Invalid(f"{problem}, so that account cannot manage it.", field="managed_by")


def _checked_values(actor: Actor, chosen: CollectionSettings) -> dict[str, Any]:
    values = chosen.given()
    if chosen.description is not None:
        values["description"] = clean_text(chosen.description, "description", 1024)
    if chosen.visibility not in (None, *Visibility.values):
        raise Invalid(f"The visibility is {' or '.join(Visibility.values)}.", field="visibility")
    if not 0 <= (chosen.required_approvals or 0) <= settings.MAX_APPROVALS:
        text = f"The required approvals are a number from 0 to {settings.MAX_APPROVALS}."
        raise Invalid(text, field="required_approvals")
    if not 0 <= (chosen.max_offline_hours or 0) <= _MAX_OFFLINE_HOURS:
        text = f"The longest offline age is a number of hours up to {_MAX_OFFLINE_HOURS:,}, or 0 for no limit."
        raise Invalid(text, field="max_offline_hours")
    if not 0 <= (chosen.pilot_hours or 0) <= _MAX_PILOT_HOURS:
        text = f"A pilot lasts a number of hours up to {_MAX_PILOT_HOURS:,}, or with 0 until a reviewer ends it."
        raise Invalid(text, field="pilot_hours")
    if chosen.pilot_group is not None:
        with errors_for_field("pilot_group"):
            group_name = chosen.pilot_group.strip()
            values["pilot_group"] = get_group(actor, group_name) if group_name else None
    if chosen.required_checks is not None:
        with errors_for_field("required_checks"):
            values["required_checks"] = _checked_check_names(chosen.required_checks)
    if chosen.managed_by is not None:
        with errors_for_field("managed_by"):
            username = chosen.managed_by.strip()
            values["managed_by"] = get_user(actor, username) if username else None
    if chosen.source_url is not None:
        with errors_for_field("source_url"):
            values["source_url"] = clean_web_address(chosen.source_url, "source URL", 500)
    return values


def _checked_check_names(given: Sequence[str]) -> list[str]:
    names = sorted({clean_check_name(name) for name in given})
    if len(names) > _MAX_REQUIRED_CHECKS:
        raise Invalid(f"A collection can require at most {_MAX_REQUIRED_CHECKS} checks.")
    return names
