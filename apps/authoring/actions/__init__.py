"""The actions that views call. Every way of changing a skill ends in `propose`, and then in `advance_change`."""

# ruff: noqa: F401
# mypy: implicit-reexport
from apps.authoring.actions.agents import create_as_agent, delete_as_agent, propose_as_agent
from apps.authoring.actions.checks import record_check, report_check, request_rescan, waive_check, waive_findings
from apps.authoring.actions.drafts import create_draft, discard_draft, propose_draft, save_draft
from apps.authoring.actions.erase import free_storage, purge_file
from apps.authoring.actions.lifecycle import archive_skill, delete_collection, link_skill, move_skill, unlink_skill
from apps.authoring.actions.pilots import promote_pilot, stop_pilot
from apps.authoring.actions.propose import Provenance
from apps.authoring.actions.push import EarlierSkill, SkillPushResult, push_skills
from apps.authoring.actions.review import (
    add_comment,
    approve_change,
    close_change,
    delete_comment,
    reject_change,
    request_changes,
)
from apps.authoring.actions.revise import accept_conflicted_files, rebase_change, revise_change
from apps.authoring.actions.skills import (
    propose_edit,
    propose_full_content,
    propose_skill,
    publish_release,
    restore_version,
)
from apps.authoring.actions.trials import end_trial, start_trial
