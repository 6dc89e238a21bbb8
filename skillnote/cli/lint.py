"""`skillnote lint`: checks and scans skills on this machine, with no server."""

import argparse
import glob
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path

from skillnote.client.commands.push import warn_of_what_was_left
from skillnote.client.console import CommandError, count_outcomes, print_json, print_line, print_result
from skillnote.client.reports import check_report_options, report
from skillnote.evals.lint import lint_suite
from skillnote.evals.suite import MAX_SECONDS
from skillnote.format.errors import FormatError
from skillnote.format.find import LEFT_OUT, DiskSearch, FoundSkill, find_skills
from skillnote.format.left_behind import plugin_name
from skillnote.format.limits import Limits
from skillnote.format.lint import TARGETS, lint
from skillnote.format.paths import SKILL_MD, to_disk
from skillnote.format.scan import scan
from skillnote.format.siblings import Siblings
from skillnote.format.skill import Kind, load_found
from skillnote.format.tree import DiskNode

_OUTCOMES = ("ok", "warned", "blocked", "refused")


@dataclass
class LintResult:
    path: str
    name: str | None = None
    description: str | None = None
    digest: str | None = None
    outcome: str = "refused"
    messages: list[str] = field(default_factory=list)
    kind: Kind = Kind.SKILL


def lint_command(options: argparse.Namespace) -> int:
    if unknown := set(options.agent) - set(TARGETS):
        raise CommandError(f"no rules for the agent {min(unknown)}; there are some for {', '.join(TARGETS)}")
    check_report_options(options)
    limits = Limits.from_environment(os.environ)
    search = DiskSearch(plugins=options.plugins)
    with find_skills(options.paths, limits, search) as everything:
        siblings = _find_siblings(everything)
        results = [_lint_one(found, limits, options.agent, siblings) for found in everything]
        warn_of_what_was_left(search)
    totals = count_outcomes((result.outcome for result in results), _OUTCOMES)
    if options.json:
        print_json({"results": [asdict(result) for result in results]})
    else:
        for result in results:
            if result.messages:
                print_result(f"{result.outcome:<9} {result.path}", *result.messages)
        print_line(totals)
    report(options, "SkillNote lint", [asdict(result) for result in results], totals)
    failing = _OUTCOMES[1:] if options.strict else _OUTCOMES[2:]
    return int(any(result.outcome in failing for result in results))


def _find_siblings(everything: list[FoundSkill]) -> Siblings:
    """The skills beside a folder on disk count too, even if only that folder was named."""
    paths = {os.path.abspath(found.path) for found in everything}
    for parent in set(map(os.path.dirname, paths)):
        paths.update(map(os.path.dirname, glob.glob(os.path.join(glob.escape(to_disk(parent)), "*", SKILL_MD))))
    return Siblings(paths)


def _plugin_above(path: str) -> str:
    """Return the name of the plugin in whose `skills` folder a skill lies."""
    parent = Path(os.path.abspath(to_disk(path))).parent
    return plugin_name(DiskNode(str(parent.parent))) if parent.name == "skills" and parent.is_dir() else ""


def _lint_one(found: FoundSkill, limits: Limits, agents: list[str], siblings: Siblings) -> LintResult:
    try:
        skill = load_found(found, limits)
        digest, scanned = skill.digest, scan(skill)
        warnings = [message for message in skill.messages if message.code != LEFT_OUT]
        warnings += (*lint(skill, agents), *lint_suite(skill, MAX_SECONDS))
        messages = [str(item) for item in (*scanned.findings, *warnings)]
        notices = siblings.notices(skill, os.path.abspath(found.path), _plugin_above(found.path))
    except FormatError as error:
        return LintResult(found.path, messages=[str(error)], kind=Kind.PLUGIN if found.is_plugin else Kind.SKILL)
    outcome = "blocked" if scanned.blocks else "warned" if messages else "ok"
    messages += map(str, notices)
    messages += (str(message) for message in skill.messages if message.code == LEFT_OUT)
    messages += (f"{path}: not text, so not scanned" for path in scanned.unread)
    return LintResult(found.path, skill.name, skill.description, digest, outcome, messages, skill.kind)
