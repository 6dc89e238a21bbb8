from apps.authoring.actions.drafts import create_draft, discard_draft, propose_draft, save_draft
from apps.authoring.actions.entry import propose_edit, propose_skill, restore_version
from apps.authoring.actions.lifecycle import archive_skill, delete_collection, link_skill, move_skill, unlink_skill
from apps.authoring.actions.push import Earlier, Pushed, push_skills
from apps.authoring.actions.review import approve_change, close_change, reject_change
from apps.authoring.actions.revise import rebase_change, revise_change
from apps.authoring.actions.scanning import record_check, request_rescan, waive_findings

__all__ = [
    "Earlier",
    "Pushed",
    "approve_change",
    "archive_skill",
    "close_change",
    "create_draft",
    "delete_collection",
    "discard_draft",
    "link_skill",
    "move_skill",
    "propose_draft",
    "propose_edit",
    "propose_skill",
    "push_skills",
    "rebase_change",
    "record_check",
    "reject_change",
    "request_rescan",
    "restore_version",
    "revise_change",
    "save_draft",
    "unlink_skill",
    "waive_findings",
]
