"""The original's collections here, and the policy of 0 approvals that they have while its skills arrive."""

import re
from collections.abc import Iterable

from apps.access.actions import CollectionSettings, create_collection, update_collection
from apps.access.actions.consent import consent_to_policy
from apps.access.models import Collection
from apps.access.selectors import find_collection
from apps.core.actor import Actor
from apps.imports.moving.original import Original
from apps.imports.moving.report import Report

UNSORTED = "unsorted"


class Collections:
    def __init__(self, actor: Actor, original: Original, visibility: str, report: Report) -> None:
        self._actor, self._visibility, self._report = actor, visibility, report
        self._by_old_name: dict[str, Collection] = {}
        self._usual_approvals: dict[str, int] = {}
        for row in sorted(original.rows("collections"), key=lambda row: row["name"]):
            self.named(row["name"], row.get("description") or "")

    def named(self, old_name: str, description: str = "") -> Collection:
        """Made if it is missing, since the original may have it only in a skill's list."""
        if old_name not in self._by_old_name:
            name = re.sub(r"[^a-z0-9_-]+", "-", old_name.strip().lower())[:128].strip("-") or UNSORTED
            collection = find_collection(self._actor, name)
            if collection is None:
                chosen = CollectionSettings(description=description[:1024], visibility=self._visibility)
                collection = create_collection(actor=self._actor, name=name, chosen=chosen)
                self._report.moved["collections"] += 1
                if name != old_name:
                    self._report.changed.append(f"collection {old_name}: named {name}")
            self._by_old_name[old_name] = collection
        return self._by_old_name[old_name]

    def lower_policy(self, collections: Iterable[Collection]) -> None:
        for collection in collections:
            if collection.required_approvals and collection.name not in self._usual_approvals:
                self._usual_approvals[collection.name] = collection.required_approvals
                self._set_approvals(collection.name, 0)

    def restore_policies(self) -> None:
        for name, approvals in self._usual_approvals.items():
            self._set_approvals(name, approvals)
            # Consent then stands for what has arrived and for the usual policy, and no longer for none.
            consent_to_policy(actor=self._actor, name=name)

    def _set_approvals(self, name: str, approvals: int) -> None:
        update_collection(actor=self._actor, name=name, chosen=CollectionSettings(required_approvals=approvals))
