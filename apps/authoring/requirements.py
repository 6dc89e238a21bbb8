"""What a change does to a skill's dependencies, for its reviewers."""

from typing import TypedDict

from apps.authoring.gate import Gate
from apps.authoring.models import Change
from apps.authoring.selectors import diff_base, shows_change_text
from apps.core.actor import Actor, Scope
from apps.publishing.dependencies.selectors import dependency_warnings
from apps.versioning.requirements import revision_needs


class ChangedRequirements(TypedDict):
    added: list[str]
    removed: list[str]
    warnings: list[str]  # They cover all that the change's content needs, and not only what it adds.


def changed_requirements(actor: Actor, gate: Gate) -> ChangedRequirements:
    change = gate.change
    if not shows_change_text(actor, gate):
        return ChangedRequirements(added=[], removed=[], warnings=[])
    base = diff_base(gate)
    old, new = revision_needs(base.digest) if base else [], revision_needs(change.revision_id)
    warnings: list[str] = []
    may_see_skills = actor.has(Scope.READ, Scope.WRITE, Scope.REVIEW)  # An outside check's token may not.
    if new and may_see_skills and change.is_waiting and change.kind != Change.Kind.ARCHIVE:
        leaving = {*gate.placement.unlink, gate.skill_status.skill.home if gate.placement.move_to else None}
        collections = [collection for collection in gate.governing_collections if collection not in leaving]
        warnings = list(dependency_warnings(actor, new, list(dict.fromkeys(collections))))
    return ChangedRequirements(
        added=[str(need) for need in sorted(set(new) - set(old))],
        removed=[str(need) for need in sorted(set(old) - set(new))],
        warnings=warnings,
    )
