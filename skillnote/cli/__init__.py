"""The `skillnote` command. Each subcommand imports what it needs when it runs, so that `sync` starts quickly."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from skillnote.client import main as client
from skillnote.client.console import CommandError

if TYPE_CHECKING:
    import argparse


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if arguments[:1] == ["manage"]:
        from argparse import Namespace

        from skillnote.client.parser import run

        return run(Namespace(command=_manage, arguments=arguments[1:]))
    return client.main(arguments, _add_server_commands)


def _add_server_commands(commands: Any) -> None:
    """Add the commands that need more than the standard library, and so are not in the zipapp."""
    from skillnote.client.parser import add_plugins_argument, add_report_arguments

    lint = commands.add_parser("lint", help="check skills, offline", description="Check skills, offline.")
    lint.add_argument("paths", nargs="+", metavar="PATH", help="a skill, a tree of skills, a .md file or a ZIP")
    lint.add_argument("--agent", action="append", default=[], help="report all that this agent would refuse")
    lint.add_argument("--strict", action="store_true", help="exit 1 on warnings too")
    lint.add_argument("--json", action="store_true", help="print the results as JSON")
    add_plugins_argument(lint)
    add_report_arguments(lint)
    lint.set_defaults(command=_lint)

    about = "Run a skill's eval suite against the model that SKILLNOTE_MODEL_* names, or in a real agent."
    measure = commands.add_parser("eval", help="measure a skill with a model or an agent", description=about)
    subject = measure.add_mutually_exclusive_group(required=True)
    subject.add_argument("path", nargs="?", metavar="PATH", help="the candidate: a skill's folder or ZIP")
    subject.add_argument("--change", help="measure this waiting change in --agent, and report it as an outside check")
    subject.add_argument("--waiting", metavar="COLLECTION", help="the same for each change that has no such result")
    measure.add_argument("--check", action="store_true", help="only load the suite, with no model")
    measure.add_argument("--against", metavar="PATH", help="what is live (default: compare with no skill)")
    measure.add_argument("--beside", action="append", default=[], metavar="PATH", help="neighbours, for the triggers")
    measure.add_argument(
        "--repeats", type=int, metavar="N", help="of each case (default: SKILLNOTE_EVAL_REPEATS, or 3)"
    )
    measure.add_argument("--json", action="store_true", help="print the result and the transcripts as JSON")
    in_agent = measure.add_argument_group("in a real agent, which runs the skill's code")
    in_agent.add_argument("--agent", help="claude-code or codex")
    in_agent.add_argument("--model", metavar="NAME", help="the agent's model (default: the one in its settings)")
    in_agent.add_argument("--timeout", type=int, metavar="SECONDS", help="for one attempt (default: 300)")
    in_agent.add_argument("--transcripts", metavar="FOLDER", help="where runs are kept (default: with your logins)")
    in_agent.add_argument("--url", help="a link to this job, for the check on a change")
    measure.set_defaults(command=_eval)

    about = "Have the model that SKILLNOTE_MODEL_* names revise a skill, and judge it on cases that it never saw."
    improve = commands.add_parser("improve", help="search for a better skill with a model", description=about)
    improve.add_argument("path", metavar="PATH", help="a skill's folder or ZIP, with an eval suite")
    improve.add_argument("--rounds", type=int, metavar="N", help="how many drafts to try (default: 6)")
    improve.add_argument(
        "--repeats", type=int, metavar="N", help="of each case (default: SKILLNOTE_EVAL_REPEATS, or 3)"
    )
    improve.add_argument("--beside", action="append", default=[], metavar="PATH", help="neighbours, for the triggers")
    improve.add_argument("--write", action="store_true", help="save the draft in the folder, if it is better")
    improve.add_argument("--json", action="store_true", help="print the diff and the scores as JSON")
    improve.set_defaults(command=_improve)

    serve = commands.add_parser("serve", help="run the server", description="Migrate, then run web, worker and beat.")
    serve.add_argument("--host", default="127.0.0.1")
    serve.add_argument("--port", type=int, default=8082)
    serve.add_argument("--workers", type=int, default=1, metavar="N", help="web processes (default: 1)")
    serve.add_argument("--only", default="web,worker,beat", metavar="PARTS", help="some of web,worker,beat")
    serve.set_defaults(command=_serve)

    commands.add_parser("manage", help="run a management command, such as create_user")


def _lint(options: argparse.Namespace) -> int:
    from skillnote.cli.lint import lint_command

    return lint_command(options)


def _eval(options: argparse.Namespace) -> int:
    from skillnote.cli.evaluate import check_options, eval_command
    from skillnote.cli.evaluate_changes import changes_command
    from skillnote.cli.evaluate_in_agent import agent_command

    check_options(options)
    if options.path is None:
        return changes_command(options)
    return agent_command(options) if options.agent and not options.check else eval_command(options)


def _improve(options: argparse.Namespace) -> int:
    from skillnote.cli.improve import improve_command

    return improve_command(options)


def _serve(options: argparse.Namespace) -> int:
    from skillnote.cli.serve import serve

    return serve(options.host, options.port, options.workers, options.only)


def _manage(options: argparse.Namespace) -> int:
    set_up_django()
    from django.core.exceptions import ImproperlyConfigured
    from django.core.management import execute_from_command_line

    try:
        execute_from_command_line(["skillnote manage", *options.arguments])
    except ImproperlyConfigured as error:
        raise CommandError(str(error)) from error
    return 0


def set_up_django() -> None:
    import django
    from django.core.exceptions import ImproperlyConfigured

    # This overwrites the variable, since the shell may name the settings of another Django project.
    os.environ["DJANGO_SETTINGS_MODULE"] = "skillnote.settings"
    try:
        django.setup()
    except ImproperlyConfigured as error:
        raise CommandError(str(error)) from error
