"""`.skillnote/trial.json`, the record of the waiting change that `skillnote try` put in a project.

Each sync lays the trial over the manifest, so the installer puts it in place, and takes it out once the record is gone.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from skillnote.client.console import CommandError
from skillnote.client.files import config_folder, private_folder, read_json, write_file, write_json
from skillnote.client.project import DATA_FOLDER, Project

if TYPE_CHECKING:
    from skillnote.client.server import Server
    from skillnote.client.sync.manifest import Manifest

TRIAL_FILE = f"{DATA_FOLDER}/trial.json"
MAX_SECONDS = 86400
_OWNERS = "trials"  # This folder, among the user's own files, says which project each trial was started in.


class Trial(NamedTuple):
    """The field names are the keys in the file."""

    id: str
    change: str
    skill_id: str
    name: str
    digest: str
    size: int | None
    download: str
    expires_at: float  # This is a Unix time, by this machine's clock.
    requires: Sequence[str] = ()
    kind: str = "skill"

    def describe(self) -> str:
        until = time.strftime("%Y-%m-%d %H:%M", time.localtime(self.expires_at))
        return (
            f"{self.name} is on trial here until {until}: it is the change {self.change[:8]}, which is not approved. "
            "`skillnote try --end` ends that"
        )


def load_trial(project: Project) -> Trial | None:
    """Return the trial that is running in the project. It works offline."""
    trial = read_trial(project)
    # A time more than a day ahead means that the clock was set back, which must not lengthen the trial.
    return trial if trial and 0 < trial.expires_at - time.time() <= MAX_SECONDS + 60 else None


def read_trial(project: Project) -> Trial | None:
    """Return the record, even an expired one. One that came with a clone or a copy of the project does not count."""
    try:
        trial = _validate(Trial(**read_json(project.root / TRIAL_FILE)))
        started_in = (config_folder() / _OWNERS / trial.id).read_bytes()
    except (OSError, TypeError, ValueError):
        return None
    return trial if started_in == os.fsencode(project.root.resolve()) else None


def parse_trial(server: Server, reply: Any) -> Trial:
    """Return the trial that the server has just started."""
    from skillnote.client.sync.manifest import parse_entry

    try:
        entry = parse_entry({**reply, "id": reply["skill_id"], "version": None})
        expires_at = time.time() + MAX_SECONDS
        fields = (entry.id, entry.name, entry.digest, entry.size, entry.download, expires_at)
        kind = "plugin" if entry.is_plugin else "skill"
        return _validate(Trial(str(reply["id"]), reply["change"], *fields, entry.requires, kind))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise server.not_a_registry() from error


def _validate(trial: Trial) -> Trial:
    if not (re.fullmatch(r"[\w-]+", trial.id) and isinstance(trial.change, str)):
        raise ValueError
    return trial._replace(expires_at=float(trial.expires_at))


def save_trial(project: Project, trial: Trial) -> None:
    forget_trial(project)
    write_file(private_folder(_OWNERS) / trial.id, os.fsencode(project.root.resolve()))
    write_json(project.root / TRIAL_FILE, trial._asdict())


def forget_trial(project: Project) -> None:
    if trial := read_trial(project):
        (config_folder() / _OWNERS / trial.id).unlink(missing_ok=True)
    (project.root / TRIAL_FILE).unlink(missing_ok=True)


def lay_trial_over(project: Project, server: Server, manifest: Manifest) -> tuple[Manifest, list[str]]:
    """Return what to install, and a warning if the trial has just ended. Call it with the project's sync lock held.

    During a trial the manifest has no ETag, so that no hook skips the sync that would notice its end.
    """
    from dataclasses import replace

    from skillnote.client.sync.dependencies import add_needs_of_trial
    from skillnote.client.sync.manifest import parse_entry

    trial = read_trial(project)
    if trial is None:
        return manifest, []
    if reason := _reason_for_end(server, trial) if load_trial(project) else "a day has passed":
        forget_trial(project)
        return manifest, [f"the trial of {trial.name} has ended: {reason}"]
    # The change may rename the skill, so the approved version is found by its id.
    others = {name: entry for name, entry in manifest.skills.items() if entry.id != trial.skill_id}
    tried = replace(parse_entry({**trial._asdict(), "id": trial.skill_id, "version": None}), is_trial=True)
    for approved in (entry for entry in manifest.skills.values() if entry.id == trial.skill_id):
        tried = replace(
            tried, withdrawn_digests=approved.withdrawn_digests, max_offline_seconds=approved.max_offline_seconds
        )
    skills = add_needs_of_trial(server, {**others, trial.name: tried}, trial.name)
    return replace(manifest, skills=skills, etag=None), []


def _reason_for_end(server: Server, trial: Trial) -> str | None:
    from skillnote.client.server import ServerRefusal

    try:
        reply = server.get(f"/v1/trials/{trial.id}")
    except CommandError as error:
        # An outage here must not hold up the withdrawals in the manifest. The next sync asks again.
        is_refused = isinstance(error, ServerRefusal) and error.status != 429
        return str(error) if is_refused else None
    if not isinstance(reply, dict) or reply.get("digest") != trial.digest:
        return "the server does not know it"
    return str(reply["ended"]) if reply.get("ended") else None
