"""Defines the arguments of every command, and turns a command's errors into a message and an exit code."""

from __future__ import annotations

import argparse
import importlib
import os
import sys
from argparse import ArgumentParser
from collections.abc import Callable
from typing import Any

from skillnote.client.agents import AGENTS, AGENTS_WITH_PLUGIN, resolve_agent_alias
from skillnote.client.console import CommandError, print_json, warn
from skillnote.format.errors import FormatError

_SCOPE_HELP = "It needs the {} scope: from `skillnote login`, or from a token in SKILLNOTE_TOKEN, for SKILLNOTE_URL."
_REVIEW_SCOPE_HELP = (
    "It needs the review scope, which a plain `skillnote login` never gives. Create a token under Account in the "
    "browser, and store it with `skillnote login --review`, or set SKILLNOTE_TOKEN to it for this command."
)


def run(options: argparse.Namespace) -> int:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        return int(options.command(options))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (CommandError, FormatError, OSError) as error:
        warn(str(error))
        if getattr(options, "json", False):
            print_json({"error": {"code": getattr(error, "code", "ERROR"), "message": str(error)}})
        return 1
    except KeyboardInterrupt:
        return 130


def client_parser(add_commands: Callable[[Any], None] | None = None) -> ArgumentParser:
    parser = ArgumentParser(
        "skillnote",
        description="A registry that reviews the skills your agents follow.",
        epilog="To begin: skillnote login URL, then in a project skillnote init, then skillnote connect AGENT.",
    )
    version: dict[str, Any] = {"action": "store_const", "const": _version, "default": argparse.SUPPRESS}
    parser.add_argument("--version", dest="command", help="print the version", **version)
    parser.set_defaults(json=False)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    _add_login_commands(commands)
    _add_config_commands(commands)
    _add_sync_commands(commands)
    _add_setup_commands(commands)
    _add_fleet_commands(commands)
    _add_browse_commands(commands)
    _add_push_command(commands)
    _add_import_commands(commands)
    _add_review_commands(commands)
    _add_try_command(commands)
    if add_commands:
        add_commands(commands)
    return parser


def _version(options: argparse.Namespace) -> int:
    from skillnote.client.launcher import client_version

    print(f"skillnote {client_version()}")
    return 0


def _lazy(module: str, function: str) -> Callable[[argparse.Namespace], Any]:
    """Return a function that imports a module of `commands` only when it runs, so that each command starts quickly."""
    return lambda options: getattr(importlib.import_module(f"skillnote.client.commands.{module}"), function)(options)


def _add_command(commands: Any, name: str, text: str, scope: str, module: str, more: str = "") -> ArgumentParser:
    """Add a subcommand that runs `NAME_command` in `module`. Its help says that it needs `scope`, if there is one."""
    epilog = _REVIEW_SCOPE_HELP if scope == "review" else scope and _SCOPE_HELP.format(scope)
    description = f"{text[0].upper()}{text[1:]}. {more}"
    parser: ArgumentParser = commands.add_parser(name, help=text, description=description, epilog=epilog)
    # The option has no default here, because a subcommand's default would undo a --json that came before it.
    parser.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="print the results as JSON")
    parser.set_defaults(command=_lazy(module, f"{name.replace('-', '_')}_command"))
    return parser


def _add_agent_option(parser: ArgumentParser, text: str) -> None:
    text += f"; may be repeated. One of: {', '.join(AGENTS)}"
    names: dict[str, Any] = {"type": resolve_agent_alias, "choices": AGENTS, "metavar": "A"}
    parser.add_argument("--agent", action="append", default=[], help=text, **names)


def _add_project_command(commands: Any, name: str, text: str, module: str, more: str = "") -> ArgumentParser:
    parser = _add_command(commands, name, text, "read", module, more)
    parser.add_argument("--user", "-g", action="store_true", help="for all your projects, by ~/.skillnote.json")
    return parser


def _add_login_commands(commands: Any) -> None:
    more = "You confirm a code in a browser. The token is kept for this server alone, in a file that only you can read."
    login = _add_command(commands, "login", "log in to a server", "", "login", more)
    token = login.add_mutually_exclusive_group()
    token.add_argument("--token-stdin", action="store_true", help="read a token from standard input, as for CI")
    token.add_argument("--token", help="take this token; other users of the machine may see it in the process list")
    about = "ask for fewer than %(default)s; a login never gets review or admin"
    login.add_argument("--scopes", default="read,feedback,write", help=about)
    login.add_argument("--no-browser", action="store_true", help="only print the page to open")
    about = "store a token with the review scope, made in the browser, apart from the login that hooks use"
    login.add_argument("--review", action="store_true", help=about)
    more = "A token that `login` asked for is revoked too, and a review token is forgotten. Synced skills stay."
    logout = _add_command(commands, "logout", "forget a server's token", "", "login", more)
    for parser in (login, logout):
        parser.add_argument("url", nargs="?", metavar="URL", help="by default SKILLNOTE_URL, or that of the last login")


def _add_config_commands(commands: Any) -> None:
    more = "It writes .skillnote.json in this folder, and syncs. Without --collection it asks."
    init = _add_project_command(commands, "init", "choose this project's collections and agents", "configure", more)
    _add_agent_option(init, "by default, those on your PATH")
    more = "It changes .skillnote.json, and syncs. PIN is a release (1.2.0), a range (^1.2) or a channel."
    add = _add_project_command(commands, "add", "add skills or collections to this project", "configure", more)
    add.add_argument("skills", nargs="*", metavar="SKILL[@PIN]", help="without a pin, whatever is live")
    _add_agent_option(add, "also install for this agent")
    more = "It changes .skillnote.json, and syncs. A folder that you edited is set aside, not deleted."
    remove = _add_project_command(
        commands, "remove", "remove skills or collections from this project", "configure", more
    )
    remove.add_argument("skills", nargs="*", metavar="SKILL", help="one that was added by name")
    for parser in (init, add, remove):
        about = "may be repeated; '*' is all that you are a member of"
        parser.add_argument("--collection", action="append", default=[], metavar="C", help=about)
        parser.add_argument("--no-sync", action="store_true", help="only write the file")


def _add_sync_commands(commands: Any) -> None:
    more = "It exits 1 if the server, a collection or a pin is unavailable, or a skill could not be put in place."
    sync = _add_project_command(commands, "sync", "put the approved skills in this project", "sync", more)
    _add_agent_option(sync, "instead of the project's")
    sync.add_argument("--watch", action="store_true", help="keep running, and sync as soon as anything changes")
    sync.add_argument("--frozen", action="store_true", help="install exactly what .skillnote.lock holds")
    about = "sync user scope, and every project that has synced on this machine, without writing their locks"
    sync.add_argument("--all", action="store_true", help=about)
    about = "set your edit of this skill aside, and install it as it is served"
    sync.add_argument("--restore", action="append", default=[], metavar="SKILL", help=about)
    more = "It changes nothing. It exits 1 if the server, a collection or a pin is unavailable."
    status = _add_project_command(commands, "status", "say which skills are current, stale or edited", "status", more)
    about = "also exit 1 unless all are current and unedited, and no other copy would load in their place"
    status.add_argument("--check", action="store_true", help=about)
    diff = _add_project_command(commands, "diff", "show your edits of synced skills", "status")
    diff.add_argument("skills", nargs="*", metavar="SKILL", help="by default, all")
    diff.add_argument("--incoming", action="store_true", help="show what the server's newer versions change instead")
    diff.add_argument("--exit-code", action="store_true", help="exit 1 if there is a difference")


def _add_setup_commands(commands: Any) -> None:
    more = "The plugin syncs when the agent starts and as you work, reports which skills are used, and adds one skill."
    more += " In OpenClaw, this gives your consent to that, and to its looking in prompts for typed skills."
    text = "install the plugin in an agent"
    connect = _add_command(commands, "connect", text, "", "connect", more)
    connect.add_argument("--status-line", action="store_true", help="in Claude Code, if you have no status line yet")
    text, more = "undo `connect`", "Synced skills stay; `skillnote remove` takes those away."
    disconnect = _add_command(commands, "disconnect", text, "", "connect", more)
    disconnect.add_argument("--force", action="store_true", help="delete its files even if the agent's commands fail")
    for parser in (connect, disconnect):
        parser.add_argument("agent", type=resolve_agent_alias, choices=AGENTS_WITH_PLUGIN)
    text, more = "check the login, the project and the plugins", "It changes nothing, and exits 1 if a check fails."
    _add_command(commands, "doctor", text, "", "doctor", more)
    text, more = "get the client that your server offers", "It is checked against its checksum. Only this updates it."
    update = _add_command(commands, "self-update", text, "", "update", more)
    update.add_argument("url", nargs="?", metavar="URL", help="by default SKILLNOTE_URL, or that of the last login")
    update.add_argument("--check", action="store_true", help="only say whether there is another")
    about = "What the plugins run: it reads an agent's event as JSON on standard input, and always exits 0."
    hook = commands.add_parser("hook", description=about)
    about = "status-line prints one line on the skills"
    hook.add_argument("agent", choices=[*AGENTS_WITH_PLUGIN, "status-line"], help=about)


def _add_fleet_commands(commands: Any) -> None:
    more = "It exits 1 if any is edited, withdrawn or unapproved."
    audit = _add_command(commands, "audit", "list every skill that agents would load here", "read", "audit", more)
    _add_agent_option(audit, "only what this agent would load")

    text = "print the file that makes the hooks managed"
    more = "An administrator installs it for every user of a machine."
    managed = _add_command(commands, "managed-settings", text, "", "managed_settings", more)
    managed.add_argument("agent", type=resolve_agent_alias, choices=("claude-code", "codex"))
    about = "where every machine has skillnote.pyz, or its unpacked folder"
    managed.add_argument("--client", metavar="PATH", help=about)
    managed.add_argument("--python", metavar="PATH", help="where every machine has Python 3.9 or later")
    managed.add_argument("--server", metavar="URL", help="by default SKILLNOTE_URL, or that of the last login")
    about = "block skills until the developer has logged in (default: if the site's mode is block)"
    managed.add_argument("--fail-closed", action=argparse.BooleanOptionalAction, help=about)

    more = "A site admin's admin token lists everyone's. With --skill it needs the owner role on the skill's home."
    devices = _add_command(commands, "devices", "list machines, or who had a withdrawn skill", "read", "devices", more)
    devices.add_argument("--skill", metavar="S", help="show who ran what is withdrawn of it, and who still holds that")
    about = "with --skill: one version's number or release's name, withdrawn or not"
    devices.add_argument("--version", dest="skill_version", metavar="N", help=about)
    devices.add_argument("--csv", action="store_true", help="print the results as CSV")


def _add_browse_commands(commands: Any) -> None:
    listing = _add_command(commands, "list", "list the skills that you can get", "read", "browse")
    what = listing.add_mutually_exclusive_group()
    what.add_argument("--collection", action="append", default=[], metavar="C", help="only those in this collection")
    what.add_argument("--collections", action="store_true", help="list the collections instead")
    search = _add_command(commands, "search", "find skills, best first", "read", "browse")
    search.add_argument("words", nargs="+", metavar="WORD", help="a task, in your own words")
    search.add_argument("--limit", type=int, default=10, metavar="N", help="at most this many (default: 10)")
    text, more = "show which synced skills a prompt would bring up", "It gives three at most, and asks no server."
    suggest = _add_command(commands, "suggest", text, "", "suggest", more)
    suggest.add_argument("text", nargs="+", metavar="TEXT", help="a prompt")
    _add_agent_option(suggest, "only what this agent would load")
    show = _add_command(commands, "show", "print a skill without installing it", "read", "browse")
    show.add_argument("skill", metavar="SKILL")
    show.add_argument("file", nargs="?", metavar="FILE", help="one of its text files, such as references/api.md")
    more = "While the server is unavailable the rating is kept, and goes with the next sync."
    rate = _add_command(commands, "rate", "say how well a skill did", "feedback", "browse", more)
    rate.add_argument("skill", metavar="SKILL")
    rate.add_argument("stars", type=int, choices=range(1, 6), metavar="1-5", help="1 misled, 5 was just right")
    rate.add_argument("-m", "--note", default="", help="a sentence for the skill's editors")
    rate.add_argument("--agent", default="cli", metavar="A", help="the agent that used it")
    rate.add_argument("--session", default="", metavar="ID", help="a later rating in this session replaces this one")


def _add_push_command(commands: Any) -> None:
    more = "An edit of a synced skill is merged onto the latest version. It exits 1 if a skill is blocked or refused."
    push = _add_command(commands, "push", "propose skills for review", "write", "push", more)
    about = "a skill, a tree of skills, a .md file or a ZIP; by default, the synced skills that you edited"
    push.add_argument("paths", nargs="*", metavar="PATH", help=about)
    push.add_argument("--collection", default="", metavar="C", help="the skills' home; synced ones have theirs")
    push.add_argument("--create", action="store_true", help="create the collection if it does not exist")
    add_plugins_argument(push)
    push.add_argument("-m", "--note", default="", help="a note for the reviewers")
    push.add_argument("-v", "--verbose", action="store_true", help="list every skill, with its warnings")
    push.add_argument("--dry-run", action="store_true", help="say what would happen, and write nothing")
    push.add_argument("--prune", action="store_true", help="also propose to archive the skills that the push lacks")
    add_report_arguments(push)
    source = push.add_argument_group("where the skills came from (default: from git and CI's variables)")
    source.add_argument("--repository", default="", metavar="URL")
    source.add_argument("--commit", default="", metavar="HASH")
    source.add_argument("--pull-request", default="", metavar="URL", help="its URL, or its number")
    source.add_argument("--no-provenance", action="store_true", help="report none of these")


def add_plugins_argument(parser: ArgumentParser) -> None:
    about = "take each folder that has a plugin manifest whole, with its hooks, subagents, commands and servers"
    parser.add_argument("--plugins", action="store_true", help=about)


def add_report_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--format", choices=("text", "github"), default="text", help="github also prints annotations")
    parser.add_argument("--summary", metavar="FILE", help="append a summary in Markdown to this file")


def _add_import_commands(commands: Any) -> None:
    more = "For a private source, set SKILLNOTE_SOURCE_TOKEN or give --ssh-key. On a terminal it asks which to take."
    text = "import skills, and follow their source"
    parser = _add_command(commands, "import", text, "write", "imports", more)
    about = "owner/repo[@ref], or the URL of a repository, ZIP, index or marketplace"
    parser.add_argument("source", metavar="SOURCE", help=about)
    about = "the skills' home, made if missing (default: after the source)"
    parser.add_argument("--collection", metavar="C", help=about)
    parser.add_argument("--path", metavar="FOLDER", help="only this folder of the source")
    parser.add_argument("--skill", action="append", default=[], metavar="NAME", help="only this skill, by name or path")
    about = "where a name is taken (default: rename)"
    parser.add_argument("--on-conflict", choices=("rename", "skip", "replace"), default="rename", help=about)
    add_plugins_argument(parser)
    parser.add_argument("--list", action="store_true", help="preview the skills, and import nothing")
    parser.add_argument("--username", help="for a host that wants one with the token")
    parser.add_argument("--ssh-key", metavar="FILE", help="a deploy key, which the server stores encrypted")
    parser.add_argument("-y", "--yes", action="store_true", help="take every skill without asking")
    parser.add_argument("-v", "--verbose", action="store_true", help="list every skill, with its files or warnings")
    text = "download the live skills as a ZIP"
    export = _add_command(commands, "export", text, "read", "imports")
    export.add_argument("file", metavar="FILE")
    export.add_argument("--collection", metavar="C", help="only this collection")


def _add_review_commands(commands: Any) -> None:
    review = _add_command(commands, "review", "list, show, approve and reject changes", "review", "review")
    review.add_argument("--collection", metavar="C", help="only changes in this collection")
    review.set_defaults(command=_lazy("review", "list_command"), state="open,blocked")
    verbs = review.add_subparsers(title="commands", metavar="COMMAND")

    def verb(name: str, text: str) -> ArgumentParser:
        parser = _add_command(verbs, name, text, "review", "review")
        parser.add_argument("--collection", metavar="C", default=argparse.SUPPRESS, help="only in this collection")
        return parser

    change: dict[str, Any] = {"metavar": "CHANGE", "help": "a change's id, the start of it, or its skill's name"}
    verb("list", "list the changes that wait").add_argument("--state", default="open,blocked", help="a comma list")
    verb("show", "show changes, with checks, comments and diffs").add_argument("changes", nargs="+", **change)

    approve = verb("approve", "approve changes")
    approve.add_argument("changes", nargs="*", **change)
    approve.add_argument("--all", action="store_true", help="every change that waits")
    digest_help = "refuse unless the change's digest starts with this"
    approve.add_argument("--digest", help=digest_help)

    comment = verb("comment", "comment on a change, or on a line of it")
    comment.add_argument("--path", help="a file of the diff")
    comment.add_argument("--line", type=int, metavar="N", help="a line of that file")
    comment.add_argument("--side", choices=("new", "old"), default="new", help="old, for what the change removes")
    for parser in (comment, verb("request-changes", "hold a change until it is edited")):
        parser.add_argument("change", **change)
        parser.add_argument("--message", "-m", required=True, metavar="TEXT", help="in Markdown")
        parser.add_argument("--digest", help=digest_help)

    reject = verb("reject", "reject changes")
    reject.add_argument("changes", nargs="+", **change)
    reject.add_argument("--reason", required=True)

    verb("rebase", "merge changes onto the latest version").add_argument("changes", nargs="+", **change)

    waive = verb("waive", "as an owner, waive the findings that block changes, or a check")
    waive.add_argument("--check", metavar="NAME", help="waive this required check instead of the findings")
    waive.add_argument("changes", nargs="+", **change)
    waive.add_argument("--reason", required=True)

    for name, text in (("withdraw", "take a skill from every agent"), ("reinstate", "undo a withdrawal")):
        parser = _add_command(commands, name, text, "review", "review")
        parser.add_argument("skill")
        parser.add_argument("--reason", required=name == "withdraw", default="")
        parser.add_argument("--version", dest="number", metavar="N", help="only this version's or release's content")
        parser.set_defaults(command=_lazy("review", "withdrawal_command"), verb=name)

    more = "Editors also see the withdrawn versions, and why."
    history = _add_command(commands, "history", "list a skill's versions, newest first", "read", "history", more)
    history.add_argument("skill", metavar="SKILL")
    more = "It acts at once, since those files were approved before. They get a new version number."
    rollback = _add_command(commands, "rollback", "make an earlier version live again", "review", "history", more)
    rollback.add_argument("skill", metavar="SKILL")
    rollback.add_argument("--to", required=True, metavar="N", help="a version's number, from `skillnote history`")
    rollback.add_argument("--reason", default="", help="a note for the skill's history")


def _add_try_command(commands: Any) -> None:
    more = "It is for the change's author, or needs the review scope. It ends with the change, or after a day."
    trial = _add_command(commands, "try", "put a waiting change in this project", "", "trial", more)
    about = "a change's id, the start of it, or its skill's name"
    trial.add_argument("change", nargs="?", metavar="CHANGE", help=about)
    trial.add_argument("--digest", default="", help="refuse unless the change's digest starts with this")
    trial.add_argument("--end", action="store_true", help="take it out, and put back what is approved")
