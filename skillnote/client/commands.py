"""The arguments of the commands that talk to a server."""

from __future__ import annotations

import argparse
import importlib
import os
import sys
from collections.abc import Callable
from typing import Any

from skillnote.client.agents import AGENT_FOLDERS
from skillnote.client.console import CommandError, print_json, warn
from skillnote.format.errors import FormatError

_SERVER = "SKILLNOTE_URL names the server, and SKILLNOTE_TOKEN holds a token with the {} scope."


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


def _command(commands: Any, name: str, text: str, scope: str, function: Callable[..., Any]) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = commands.add_parser(
        name, help=text, description=f"{text[0].upper()}{text[1:]}.", epilog=_SERVER.format(scope)
    )
    parser.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="print the results as JSON")
    parser.set_defaults(command=function)
    return parser


def add_client_commands(commands: Any) -> None:
    push = _command(commands, "push", "propose skills for review", "write", _later("push", "push_command"))
    push.add_argument("paths", nargs="+", metavar="PATH", help="a skill, a tree of skills, a .md file or a ZIP")
    push.add_argument("--collection", required=True, metavar="C", help="the skills' home")
    push.add_argument("--create", action="store_true", help="create the collection if it does not exist")
    push.add_argument("-m", "--note", default="", help="a note for the reviewers")
    push.add_argument("-v", "--verbose", action="store_true", help="list every skill, with its warnings")
    push.set_defaults(json=False)

    _add_review_commands(commands)

    sync = _command(commands, "sync", "put the approved skills in this project", "read", _later("sync", "sync_command"))
    sync.add_argument("--agent", action="append", default=[], choices=AGENT_FOLDERS, help="instead of the project's")
    sync.set_defaults(json=False)


def _add_review_commands(commands: Any) -> None:
    listing = _later("review", "list_command")
    review = _command(commands, "review", "list, show, approve and reject changes", "review", listing)
    review.add_argument("--collection", metavar="C", help="only changes in this collection")
    review.set_defaults(json=False, state="open,blocked")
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
        parser.add_argument("--version", dest="number", metavar="N", help="only this version's content")
        parser.set_defaults(json=False, verb=name)
