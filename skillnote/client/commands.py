"""The arguments of the client's commands. Each imports what it needs only when it runs."""

from __future__ import annotations

import argparse
import importlib
import os
import sys
from collections.abc import Callable
from typing import Any

from skillnote.client.agents import AGENTS, WITH_PLUGIN, agent_name
from skillnote.client.console import CommandError, print_json, warn
from skillnote.format.errors import FormatError

_SERVER = "It needs the {} scope: from `skillnote login`, or from a token in SKILLNOTE_TOKEN, for SKILLNOTE_URL."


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


def _later(module: str, function: str) -> Callable[[argparse.Namespace], Any]:
    return lambda options: getattr(importlib.import_module(f"skillnote.client.{module}"), function)(options)


def _command(
    commands: Any, name: str, text: str, scope: str, function: Callable[..., Any], more: str = ""
) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(
        name, help=text, description=f"{text[0].upper()}{text[1:]}. {more}", epilog=scope and _SERVER.format(scope)
    )
    # No default of its own, or a subcommand's would undo the --json that came before it.
    parser.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="print the results as JSON")
    parser.set_defaults(command=function)
    return parser


def client_parser(add_commands: Callable[[Any], None] | None = None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "skillnote",
        description="A registry that reviews the skills your agents follow.",
        epilog="To begin: skillnote login URL, then in a project skillnote init, then skillnote connect AGENT.",
    )
    version: dict[str, Any] = {"action": "store_const", "const": _version, "default": argparse.SUPPRESS}
    parser.add_argument("--version", dest="command", help="print the version", **version)
    parser.set_defaults(json=False)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for add in (_add_logins, _add_choosing, _add_syncing, _add_browsing, _add_push, _add_review_commands, _add_setup):
        add(commands)
    if add_commands:
        add_commands(commands)
    return parser


def _version(options: argparse.Namespace) -> int:
    from skillnote.client.version import client_version

    print(f"skillnote {client_version()}")
    return 0


def _add_agents(parser: argparse.ArgumentParser, text: str) -> None:
    text += f"; may be repeated. One of: {', '.join(AGENTS)}"
    parser.add_argument("--agent", action="append", default=[], type=agent_name, choices=AGENTS, metavar="A", help=text)


def _in_project(commands: Any, name: str, text: str, module: str, more: str = "") -> argparse.ArgumentParser:
    parser = _command(commands, name, text, "read", _later(module, f"{name}_command"), more)
    parser.add_argument("--user", "-g", action="store_true", help="for all your projects, by ~/.skillnote.json")
    return parser


def _add_logins(commands: Any) -> None:
    more = "You confirm a code in a browser. The token is kept for this server alone, in a file that only you can read."
    login = _command(commands, "login", "log in to a server", "", _later("login", "login_command"), more)
    token = login.add_mutually_exclusive_group()
    token.add_argument("--token-stdin", action="store_true", help="read a token from standard input, as for CI")
    token.add_argument("--token", help="take this token; other users of the machine may see it in the process list")
    login.add_argument("--scopes", default="read,feedback,write", help="ask for fewer than %(default)s")
    login.add_argument("--no-browser", action="store_true", help="only print the page to open")
    more = "A token that `login` asked for is revoked too. Synced skills stay."
    logout = _command(commands, "logout", "forget a server's token", "", _later("login", "logout_command"), more)
    for parser in (login, logout):
        parser.add_argument("url", nargs="?", metavar="URL", help="by default SKILLNOTE_URL, or that of the last login")


def _add_choosing(commands: Any) -> None:
    more = "It writes .skillnote.json in this folder, and syncs. Without --collection it asks."
    init = _in_project(commands, "init", "choose this project's collections and agents", "choose", more)
    _add_agents(init, "by default, those on your PATH")
    more = "It changes .skillnote.json, and syncs. PIN is a release (1.2.0), a range (^1.2) or a channel."
    add = _in_project(commands, "add", "add skills or collections to this project", "choose", more)
    add.add_argument("skills", nargs="*", metavar="SKILL[@PIN]", help="without a pin, whatever is live")
    _add_agents(add, "also install for this agent")
    more = "It changes .skillnote.json, and syncs. A folder that you edited is set aside, not deleted."
    remove = _in_project(commands, "remove", "remove skills or collections from this project", "choose", more)
    remove.add_argument("skills", nargs="*", metavar="SKILL", help="one that was added by name")
    for parser in (init, add, remove):
        about = "may be repeated; '*' is all that you are a member of"
        parser.add_argument("--collection", action="append", default=[], metavar="C", help=about)
        parser.add_argument("--no-sync", action="store_true", help="only write the file")


def _add_syncing(commands: Any) -> None:
    more = "It exits 1 if the server, a collection or a pin is unavailable, or a skill could not be put in place."
    sync = _in_project(commands, "sync", "put the approved skills in this project", "sync", more)
    _add_agents(sync, "instead of the project's")
    sync.add_argument("--watch", action="store_true", help="keep running, and sync as soon as anything changes")
    sync.add_argument("--frozen", action="store_true", help="install exactly what .skillnote.lock holds")
    about = "set your edit of this skill aside, and install it as it is served"
    sync.add_argument("--restore", action="append", default=[], metavar="SKILL", help=about)
    more = "It changes nothing. It exits 1 if the server, a collection or a pin is unavailable."
    status = _in_project(commands, "status", "say which skills are current, stale or edited", "status", more)
    status.add_argument("--check", action="store_true", help="also exit 1 unless all are current and unedited")
    diff = _in_project(commands, "diff", "show your edits of synced skills", "status")
    diff.add_argument("skills", nargs="*", metavar="SKILL", help="by default, all")
    diff.add_argument("--incoming", action="store_true", help="show what the server's newer versions change instead")
    diff.add_argument("--exit-code", action="store_true", help="exit 1 if there is a difference")


def _add_browsing(commands: Any) -> None:
    listing = _command(commands, "list", "list the skills that you can get", "read", _later("browse", "list_command"))
    what = listing.add_mutually_exclusive_group()
    what.add_argument("--collection", action="append", default=[], metavar="C", help="only those in this collection")
    what.add_argument("--collections", action="store_true", help="list the collections instead")
    search = _command(commands, "search", "find skills, best first", "read", _later("browse", "search_command"))
    search.add_argument("words", nargs="+", metavar="WORD", help="a task, in your own words")
    search.add_argument("--limit", type=int, default=10, metavar="N", help="at most this many (default: 10)")
    show = _command(commands, "show", "print a skill without installing it", "read", _later("browse", "show_command"))
    show.add_argument("skill", metavar="SKILL")
    show.add_argument("file", nargs="?", metavar="FILE", help="one of its text files, such as references/api.md")
    more = "While the server is unavailable the rating is kept, and goes with the next sync."
    rate = _command(commands, "rate", "say how well a skill did", "feedback", _later("browse", "rate_command"), more)
    rate.add_argument("skill", metavar="SKILL")
    rate.add_argument("stars", type=int, choices=range(1, 6), metavar="1-5", help="1 misled, 5 was just right")
    rate.add_argument("-m", "--note", default="", help="a sentence for the skill's editors")
    rate.add_argument("--agent", default="cli", metavar="A", help="the agent that used it")
    rate.add_argument("--session", default="", metavar="ID", help="a later rating in this session replaces this one")


def _add_push(commands: Any) -> None:
    more = "An edit of a synced skill is merged onto the latest version. It exits 1 if a skill is blocked or refused."
    push = _command(commands, "push", "propose skills for review", "write", _later("push", "push_command"), more)
    about = "a skill, a tree of skills, a .md file or a ZIP; by default, the synced skills that you edited"
    push.add_argument("paths", nargs="*", metavar="PATH", help=about)
    push.add_argument("--collection", default="", metavar="C", help="the skills' home; synced ones have theirs")
    push.add_argument("--create", action="store_true", help="create the collection if it does not exist")
    push.add_argument("-m", "--note", default="", help="a note for the reviewers")
    push.add_argument("-v", "--verbose", action="store_true", help="list every skill, with its warnings")


def _add_setup(commands: Any) -> None:
    more = "The plugin syncs when the agent starts and as you work, reports which skills are used, and adds one skill."
    more += " In OpenClaw, this gives your consent to that, and to its looking in prompts for typed skills."
    text = "install the plugin in an agent"
    connect = _command(commands, "connect", text, "", _later("plugins.commands", "connect_command"), more)
    connect.add_argument("--status-line", action="store_true", help="in Claude Code, if you have no status line yet")
    text, more = "undo `connect`", "Synced skills stay; `skillnote remove` takes those away."
    disconnect = _command(commands, "disconnect", text, "", _later("plugins.commands", "disconnect_command"), more)
    disconnect.add_argument("--force", action="store_true", help="delete its files even if the agent's commands fail")
    for parser in (connect, disconnect):
        parser.add_argument("agent", type=agent_name, choices=WITH_PLUGIN)
    text, more = "check the login, the project and the plugins", "It changes nothing, and exits 1 if a check fails."
    _command(commands, "doctor", text, "", _later("doctor", "doctor_command"), more)
    text, more = "get the client that your server offers", "It is checked against its checksum. Only this updates it."
    update = _command(commands, "self-update", text, "", _later("update", "self_update_command"), more)
    update.add_argument("url", nargs="?", metavar="URL", help="by default SKILLNOTE_URL, or that of the last login")
    update.add_argument("--check", action="store_true", help="only say whether there is another")
    about = "What the plugins run: it reads an agent's event as JSON on standard input, and always exits 0."
    hook = commands.add_parser("hook", description=about)
    hook.add_argument("agent", choices=[*WITH_PLUGIN, "status-line"], help="status-line prints one line on the skills")


def _add_review_commands(commands: Any) -> None:
    listing = _later("review", "list_command")
    review = _command(commands, "review", "list, show, approve and reject changes", "review", listing)
    review.add_argument("--collection", metavar="C", help="only changes in this collection")
    review.set_defaults(state="open,blocked")
    verbs = review.add_subparsers(title="commands", metavar="COMMAND")

    def verb(name: str, text: str) -> argparse.ArgumentParser:
        parser = _command(verbs, name, text, "review", _later("review", f"{name}_command"))
        parser.add_argument("--collection", metavar="C", default=argparse.SUPPRESS, help="only in this collection")
        return parser

    change: dict[str, Any] = {"metavar": "CHANGE", "help": "a change's id, the start of it, or its skill's name"}
    verb("list", "list the changes that wait").add_argument("--state", default="open,blocked", help="a comma list")
    verb("show", "show changes, with findings and diffs").add_argument("changes", nargs="+", **change)

    approve = verb("approve", "approve changes")
    approve.add_argument("changes", nargs="*", **change)
    approve.add_argument("--all", action="store_true", help="every change that waits")
    approve.add_argument("--digest", help="refuse unless the change's digest starts with this")

    reject = verb("reject", "reject changes")
    reject.add_argument("changes", nargs="+", **change)
    reject.add_argument("--reason", required=True)

    verb("rebase", "merge changes onto the latest version").add_argument("changes", nargs="+", **change)

    waive = verb("waive", "as an owner, waive the findings that block changes")
    waive.add_argument("changes", nargs="+", **change)
    waive.add_argument("--reason", required=True)

    for name, text in (("withdraw", "take a skill from every agent"), ("reinstate", "undo a withdrawal")):
        parser = _command(commands, name, text, "review", _later("review", "standing_command"))
        parser.add_argument("skill")
        parser.add_argument("--reason", required=name == "withdraw", default="")
        parser.add_argument("--version", dest="number", metavar="N", help="only this version's or release's content")
        parser.set_defaults(verb=name)
