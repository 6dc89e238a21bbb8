"""Judges each skill that an agent would load by its digest: what it is, and whether the hooks stop it.

`audit`, `status`, `doctor`, the device's report and the hooks all take their answers from here. It works offline.
Only a server's saved answer can approve content, because a project's own records may have come with a clone.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from skillnote.client.agents import AGENTS, PLUGIN_STORE
from skillnote.client.console import CommandError
from skillnote.client.digests import Content, DigestCache
from skillnote.client.discovery import VisibleProjects
from skillnote.client.files import plugin_folder
from skillnote.client.fleet import BLOCK, Fleet, Revision, Withdrawal
from skillnote.client.installed_plugins import ADDED_IN_CACHE, is_converted_command
from skillnote.client.loading import LoadedSkill, effective_skills, loaded_plugins, loaded_skills
from skillnote.client.managed import connected_agents
from skillnote.client.project import Project
from skillnote.client.sync.last_sync import containing_folder, load_approvals
from skillnote.client.synced_plugins.items import PartOfPlugin, RegistryPlugins, plugin_item
from skillnote.client.trial import Trial, load_trial, read_trial

if TYPE_CHECKING:
    from skillnote.client.sync.state import InstalledCopy, SyncState

APPROVED, STALE, EDITED, WITHDRAWN, UNAPPROVED = STATES = ("approved", "stale", "edited", "withdrawn", "unapproved")
# A skill is stopped because it is withdrawn, or for one of these reasons.
SHADOWS, TRIAL_ENDED, BLOCKED = "shadows-required", "trial-ended", "blocked"
_OWN_SKILL = "skillnote"


class Verdict(NamedTuple):
    skill: LoadedSkill
    state: str
    digest: str  # For content that the server knows, this is the server's digest.
    revision: Revision | None
    project: Project | None  # This is the project whose sync wrote the copy.
    trial: Trial | None = None
    is_allowed: bool = False
    is_nested: bool = False  # It is a part of another skill, whose state and digest it has.
    stopped: str = ""  # This is the reason, or "" if the skill may run.
    plugin: LoadedSkill | None = None  # This is the registry's plugin that it is, or that it is a part of.


class SyncedSkills:
    """The approvals of all visible projects, merged, and the paths of their synced copies."""

    def __init__(self, agent: str, visible: VisibleProjects) -> None:
        self.approved: dict[str, tuple[str, Project]] = {}  # The nearest project that has a name decides its digest.
        self.withdrawn: dict[str, str] = {}  # This maps each digest that is no longer served to its skill's name.
        self.digests: dict[str, str] = {}  # The keys are paths.
        self.owners: dict[str, Project] = {}  # The keys are paths.
        self.known: set[str] = set()  # These copies need not be read.
        # These copies belong to projects below the start, each of which has its own versions.
        self.below: set[str] = set()
        self.nesting: set[str] = set()  # These are the real paths of skills that contain another.
        self.plugins: dict[str, str] = {}  # This maps the path of each synced plugin to its version's digest.
        self.agents_plugins: list[str] = []  # These of them are in the folders from which the agent loads plugins.
        user_folder = AGENTS[agent].folder(for_user=True)
        records = [(project, approvals) for project in visible.with_broken() if (approvals := load_approvals(project))]
        for project, approvals in reversed(records):
            digests = approvals.digests_by_path(project)
            self.digests.update(digests)
            self.owners.update(dict.fromkeys(digests, project))
            nested = approvals.nested
            nesting = {path for path in digests if os.path.basename(path) in nested} if nested else set()
            plugins = approvals.plugins_by_path(project)
            self.plugins.update(plugins)
            if plugins and (folder := AGENTS[agent].plugin_folder(project.is_user_scope)) != PLUGIN_STORE:
                parent = os.path.realpath(project.root / folder)
                self.agents_plugins += [path for path in plugins if os.path.dirname(path) == parent]
            self.known.update({path for path, digest in digests.items() if digest} - nesting - plugins.keys())
            self.nesting.update(map(os.path.realpath, nesting))
            if visible.start in project.root.parents and not project.is_user_scope:
                self.below.update(digests)
            if not project.is_user_scope or agent in project.agents or user_folder in approvals.copies:
                self.approved.update({name: (digest, project) for name, digest in approvals.approved.items()})
            for name, withdrawn_digests in approvals.withdrawn.items():
                self.withdrawn.update(dict.fromkeys(withdrawn_digests, name))

    def synced_path(self, skill: LoadedSkill) -> str:
        """Return the path under which a project records the skill, following a link to a synced copy."""
        return (
            skill.path if skill.path in self.owners or not os.path.islink(skill.path) else os.path.realpath(skill.path)
        )


class Inventory:
    """What one agent would load in a folder.

    With `trusts_sync`, synced copies are taken to be as the last sync found them. That keeps the start fast, and is
    good enough for a warning, but not for letting a skill run.
    """

    def __init__(
        self,
        agent: str,
        visible: VisibleProjects,
        fleets: Sequence[Fleet],
        trusts_sync: bool = False,
        more_roots: Sequence[Path] = (),
    ) -> None:
        self.agent, self.visible, self.fleets, self.synced = agent, visible, fleets, SyncedSkills(agent, visible)
        self.blocking = [fleet for fleet in fleets if fleet.mode == BLOCK]
        # Anyone can log in to a server of their own, so a site that blocks takes no lenient site's word.
        self._approving = self.blocking or fleets
        self.trusts_sync, self._more_roots = trusts_sync, more_roots
        self._cache = DigestCache()
        self._contents: dict[str, Content] = {}
        self._verdicts: dict[LoadedSkill, Verdict] = {}
        self._states: dict[Path, SyncState] = {}
        self._plugin_names = {name for fleet in fleets for name in fleet.plugins}
        self._plugins = RegistryPlugins(self.synced, self._plugin_names, self._is_known, trusts_sync)
        self._parts: dict[LoadedSkill, PartOfPlugin | None] = {}

    @cached_property
    def skills(self) -> list[LoadedSkill]:
        known = self.synced.known if self.trusts_sync else ()
        return loaded_skills(self.agent, self.visible.start, known, self._more_roots)

    @cached_property
    def by_name(self) -> dict[str, list[LoadedSkill]]:
        return effective_skills(self.skills)

    @cached_property
    def plugins(self) -> list[LoadedSkill]:
        """The registry's plugins that the agent has here, each as one item. One need not have any skill."""
        items = [part.plugin for skill in self.skills if skill.wins and (part := self.part_for(skill))]
        items += [plugin_item(os.path.basename(at), at) for at in self.synced.agents_plugins if os.path.isdir(at)]
        for plugin in loaded_plugins(self.agent, self.visible.start, self.synced.owners) if self._plugin_names else ():
            if not self._plugins.installed_from(plugin.marketplace):
                items += filter(None, [self._plugins.item_at(plugin.name, plugin.root)])
        return list(dict.fromkeys(items))

    @cached_property
    def items(self) -> list[LoadedSkill]:
        """The copies that may run, with each of `plugins` in place of its skills."""
        return [*(skill for skill in self.skills if skill.wins and not self.part_for(skill)), *self.plugins]

    @cached_property
    def knows_of_withdrawals(self) -> bool:
        revisions = (revision for fleet in self.fleets for revision in fleet.revisions.values())
        return bool(self.synced.withdrawn) or any(revision.withdrawal for revision in revisions)

    @property
    def may_stop_skills(self) -> bool:
        """Whether any skill could be stopped. If not, none needs to be read."""
        has_required = any(fleet.required for fleet in self.fleets)
        return bool(self.blocking or has_required or self._trials or self.knows_of_withdrawals)

    def verdicts(self) -> list[Verdict]:
        """Judge each copy that may run, apart from the agent's built-in skills and our own plugin's."""
        return [self.judge(skill) for skill in self.items if not self.is_exempt(skill)]

    def judge(self, skill: LoadedSkill) -> Verdict:
        if skill not in self._verdicts:
            verdict = self._classify(skill)
            self._verdicts[skill] = (
                verdict._replace(stopped=reason) if (reason := self._why_stopped(verdict)) else verdict
            )
        return self._verdicts[skill]

    def part_for(self, skill: LoadedSkill) -> PartOfPlugin | None:
        """Return what the skill is in a plugin of the registry, if that plugin's digest covers it."""
        if not (self.synced.plugins or self._plugin_names):
            return None
        if skill not in self._parts:
            part = self._plugins.part_for(skill)
            is_covered = part and (self.trusts_sync or is_converted_command(part.path) or self._covers(part))
            self._parts[skill] = part if is_covered else None
        return self._parts[skill]

    def is_withdrawn(self, digest: str) -> bool:
        return bool((revision := self._find_revision([digest])) and revision.withdrawal)

    def is_exempt(self, skill: LoadedSkill) -> bool:
        """Return whether the skill is built in or our own. Neither goes by its name, which anyone can take."""
        if self.agent == "codex" and skill.path.startswith(self._codex_built_ins):
            return True
        if skill.name.rpartition(":")[2] != _OWN_SKILL:
            return False
        ours = plugin_folder(self.agent).glob(f"**/skills/{_OWN_SKILL}")
        return any(self._content(str(path)).digests[0] in self._content(skill.path).digests for path in ours)

    def save(self) -> bool:
        """Keep the digests for the next hook, and return whether any skill was new or changed."""
        return self._cache.save()

    def _is_known(self, path: str) -> bool:
        return self._find_revision(self._content(path).digests) is not None

    def _covers(self, part: PartOfPlugin) -> bool:
        top, path = Path(os.path.realpath(part.plugin.path)), Path(os.path.realpath(part.path))
        file = path if path.is_file() else path / "SKILL.md"
        left_out = self._content(part.plugin.path).left_out
        return file.is_relative_to(top) and not any(file.is_relative_to(top / each) for each in left_out)

    def _classify(self, skill: LoadedSkill) -> Verdict:
        if part := self.part_for(skill):
            whole = self._classify_content(part.plugin)
            return whole._replace(skill=skill, plugin=part.plugin, is_nested=skill != part.plugin)
        return self._classify_content(skill)

    def _classify_content(self, skill: LoadedSkill) -> Verdict:
        path = self.synced.synced_path(skill)
        project, recorded = self.synced.owners.get(path), self.synced.digests.get(path)
        digests = [recorded] if recorded and self.trusts_sync else self._content(path).digests
        if revision := self._find_revision(digests):
            state = WITHDRAWN if revision.withdrawal else APPROVED if self._is_wanted(revision, project) else STALE
            return Verdict(skill, state, revision.digest, revision, project)
        if trial := self._trials.get((project.root, os.path.basename(path))) if project and self._trials else None:
            is_tried = trial.digest in digests
            return Verdict(skill, UNAPPROVED if is_tried else EDITED, digests[0], None, project, trial)
        if not project and (outer := self._outer_skill(skill)) and (outer.revision or outer.trial):
            return outer._replace(skill=skill, is_nested=True, stopped="")
        if any(_allows(fleet, skill, digests) for fleet in self._approving):
            return Verdict(skill, APPROVED, digests[0], None, project, is_allowed=True)
        return Verdict(skill, EDITED if project and recorded not in digests else UNAPPROVED, digests[0], None, project)

    def _find_revision(self, digests: list[str]) -> Revision | None:
        for digest in digests:
            for fleet in self.fleets:
                if (revision := fleet.revisions.get(digest)) and revision.withdrawal:
                    return revision
            for fleet in self._approving:
                if revision := fleet.revisions.get(digest):
                    return revision
            if revision := self._recorded_revisions.get(digest):
                return revision
        return None

    @cached_property
    def _recorded_revisions(self) -> dict[str, Revision]:
        """What the projects know that a server's answer does not say, as after a lost grant, or with no answer yet."""
        gone = Withdrawal(None, "", "")
        revisions = {digest: Revision(name, digest, withdrawal=gone) for digest, name in self.synced.withdrawn.items()}
        if not self.fleets:
            served = [(os.path.basename(path), digest) for path, digest in self.synced.digests.items() if digest]
            served += [(name, digest) for name, (digest, _) in self.synced.approved.items()]
            revisions = {**{digest: Revision(name, digest, is_live=True) for name, digest in served}, **revisions}
        return revisions

    def _is_wanted(self, revision: Revision, owner: Project | None) -> bool:
        """Return whether the version is live, or one that a project holds on to with a pin or a frozen lock."""
        if revision.is_live:
            return True
        for project in [owner] if owner else self.visible.projects:
            from skillnote.client.sync.lockfile import follows_lock, read_lock_or_empty

            approvals = load_approvals(project)
            is_pinned = project.pins.get(revision.name, "*") != "*" or (approvals and revision.name in approvals.pinned)
            if is_pinned or follows_lock(project):
                locked = read_lock_or_empty(project).skills.get(revision.name)
                wanted = approvals.approved.get(revision.name) if approvals else locked and locked.digest
                if wanted in (None, revision.digest):
                    return wanted is not None or revision.name in project.pins
        return False

    def _outer_skill(self, skill: LoadedSkill) -> Verdict | None:
        """Judge the skill that this one is a part of, as a test fixture or a plugin's skill may be."""
        if outer := containing_folder(skill.path, self._by_real_path):
            inner = Path(skill.file).relative_to(outer)
            if not any(map(inner.is_relative_to, self._content(outer).left_out)):
                return self.judge(self._by_real_path[outer])
        return None

    def _why_stopped(self, verdict: Verdict) -> str:
        if verdict.state == WITHDRAWN:
            return WITHDRAWN
        if verdict.trial and verdict.project:
            if not load_trial(verdict.project):
                return TRIAL_ENDED
            if verdict.state != EDITED:
                return ""
        if self.shadowed_name(verdict):
            return SHADOWS
        return BLOCKED if self.blocking and verdict.state in (UNAPPROVED, EDITED) else ""

    def shadowed_name(self, verdict: Verdict) -> str | None:
        """Return the required skill that this copy would run in place of. A synced copy may wait for its update."""
        skill, revision = verdict.skill, verdict.revision
        plugin = skill.name.partition(":")[0] if skill.plugin and skill.wins else ""
        for name in (skill.name, skill.alias, plugin):
            is_required = any(name in fleet.required for fleet in self.fleets)
            is_itself = revision and revision.name == name and (revision.is_live or verdict.project)
            is_its_plugin = name == plugin and name in self._plugin_names
            if is_required and not is_itself and (is_its_plugin or skill in self.by_name.get(name, ())):
                return name
        return None

    def _content(self, path: str) -> Content:
        if path not in self._contents:  # Each skill of a plugin asks for the same folder.
            self._contents[path] = self._cache.content(path, lambda: self._find_record(path))
        return self._contents[path]

    def _find_record(self, path: str) -> InstalledCopy | None:
        if project := self.synced.owners.get(path):
            from skillnote.client.sync.state import load_state

            with suppress(CommandError, OSError):
                state = self._states[project.root] = self._states.get(project.root) or load_state(project)
                copies = (by_name.get(os.path.basename(path)) for by_name in state.installed.values())
                return next(filter(None, copies), None)
        if added := [each for each in ADDED_IN_CACHE if os.path.exists(os.path.join(path, each))]:
            from skillnote.client.sync.state import InstalledCopy

            return InstalledCopy("", None, "", carried=added)
        return None

    @cached_property
    def _by_real_path(self) -> dict[str, LoadedSkill]:
        links = {os.path.realpath(skill.path): skill for skill in self.skills if os.path.islink(skill.path)}
        return {**links, **{skill.path: skill for skill in self.skills}}

    @cached_property
    def _trials(self) -> dict[tuple[Path, str], Trial]:
        trials = ((project, read_trial(project)) for project in self.visible.with_broken())
        return {(project.root, trial.name): trial for project, trial in trials if trial}

    @cached_property
    def _codex_built_ins(self) -> str:
        from skillnote.client.codex_config import codex_home

        return os.path.join(os.path.realpath(codex_home() / "skills/.system"), "")


def _allows(fleet: Fleet, skill: LoadedSkill, digests: list[str]) -> bool:
    if any((skill.name, digest) in fleet.allowed_skills for digest in digests):
        return True
    allowed = map(_marketplace_key, fleet.allowed_marketplaces) if skill.marketplace else ()
    return not set(map(_marketplace_key, filter(None, skill.marketplace))).isdisjoint(allowed)


def _marketplace_key(text: str) -> str:
    """Return one spelling for `owner/repo` and that repository's addresses."""
    key = text.strip().casefold().rstrip("/").removesuffix(".git")
    return key.removeprefix("https://github.com/").removeprefix("git@github.com:")


def agents_in_use(visible: VisibleProjects) -> list[str]:
    """Return the agents that are connected, or that a visible project is synced for."""
    agents = [agent for project in visible.projects for agent in project.agents] + connected_agents()
    for project in visible.projects:
        approvals, agent_by_folder = load_approvals(project), project.skills_folders(AGENTS)
        others = set(approvals.copies if approvals else ()) - set(project.skills_folders(project.agents))
        agents += [agent_by_folder[folder] for folder in sorted(others) if folder in agent_by_folder]
    return list(dict.fromkeys(agents))


def agents_to_audit(visible: VisibleProjects) -> list[str]:
    """Return the agents in use, and any other that has a skills folder of its own. No agent need be installed."""
    shared = (AGENTS["universal"].project_folder, AGENTS["openclaw"].project_folder)
    agents = ["claude-code", "codex", *agents_in_use(visible)]
    for name, agent in AGENTS.items():
        folders = ((agent.project_folder, visible.start), (agent.folder(for_user=True), Path.home()))
        if any(folder not in shared and (root / folder).is_dir() for folder, root in folders):
            agents.append(name)
    return list(dict.fromkeys(agents))


def take_inventories(
    agents: Iterable[str],
    visible: VisibleProjects,
    fleets: Sequence[Fleet],
    more_roots: Sequence[Path] = (),
    trusts_sync: bool = False,
) -> list[Inventory]:
    """Return each agent's inventory for a command, which may run in a folder that OpenClaw does not."""
    starts = {agent: _openclaw_workspace(visible) if agent == "openclaw" else visible.start for agent in agents}
    return [
        Inventory(agent, visible._replace(start=at), fleets, trusts_sync, more_roots) for agent, at in starts.items()
    ]


def _openclaw_workspace(visible: VisibleProjects) -> Path:
    """Return the folder that OpenClaw runs in. The working folder's `skills/` may be an author's sources instead."""
    roots = (project.root for project in visible.projects if "openclaw" in project.agents and not project.is_user_scope)
    return next(roots, AGENTS["openclaw"].home() / "workspace")
