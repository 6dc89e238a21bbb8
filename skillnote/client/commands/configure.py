"""`skillnote init`, `add` and `remove`, which change `.skillnote.json` and then sync."""

from __future__ import annotations

import argparse
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from skillnote.client.agents import AGENTS, DEFAULT_AGENT
from skillnote.client.commands.sync import sync_once
from skillnote.client.console import CommandError, format_count, format_names, print_line, print_output, warn
from skillnote.client.logins import saved_logins
from skillnote.client.project import (
    CONFIG_FILE,
    Project,
    find_project,
    is_user_scope,
    nearest_root,
    parse_project,
    read_config,
    read_project,
    write_config,
)
from skillnote.client.required import EVERYTHING_REQUIRED, requiring_server
from skillnote.client.server import Server
from skillnote.client.sync.lockfile import read_lock_or_empty
from skillnote.client.sync.manifest import Manifest, explain_unavailable, fetch_manifest
from skillnote.client.sync.run import SyncJob
from skillnote.format.errors import printable

WILDCARD = "*"

_UP, _DOWN, _ESCAPE = "\x1b[A", "\x1b[B", "\x1b"
_KEY = re.compile(r"\x1b[\[O][0-9;]*[A-Za-z~]|.", re.DOTALL)
_MAX_ROWS = 12
_PICKER_HELP = "arrows move, space ticks, typing filters, enter confirms"


def init_command(options: argparse.Namespace) -> int:
    root = Path.home() if options.user else Path.cwd()
    config = {"collections": [], **read_config(root)}
    project = parse_project(root, config)
    server = _server_for(project)
    collections = _split_commas(options.collection)
    is_asking = not collections
    if is_asking and not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise CommandError("there is no terminal to ask in; name the collections with --collection, or '*' for all")
    collections = collections or _pick_collections(server, project.collections)
    _require_available(server, {"collections": ",".join(collections)})
    agents = options.agent or (project.agents if config.get("agents") else _agents_on_this_machine())
    if is_asking and not options.agent:
        choices = [Choice(name, f"{agent.title}: {agent.folder(options.user)}") for name, agent in AGENTS.items()]
        agents = pick("Which agents?", choices, agents)
    config.update(collections=_collections_value(collections), agents=list(dict.fromkeys(agents)))
    return _save_and_sync(root, config, server, options)


def add_command(options: argparse.Namespace) -> int:
    if not (options.skills or options.collection or options.agent):
        raise CommandError("name a skill, a --collection or an --agent to add")
    root = _root_to_add_in(options.user)
    config = {"collections": [], **read_config(root)}
    project = parse_project(root, config)
    server = _server_for(project)
    pins = {name.lower(): pin or WILDCARD for name, _, pin in (skill.partition("@") for skill in options.skills)}
    collections = _split_commas(options.collection)
    held = {name for name, pin in pins.items() if pin != WILDCARD}
    if held and project.is_user_scope and (required := held & _fetch_required(project).skills.keys()):
        text = f"{min(required)} is required by your site, so it cannot be pinned. Nothing was changed"
        raise CommandError(text, "REQUIRED")
    _require_available(server, parse_project(root, {"collections": collections, "skills": pins}).selection)
    if pins:
        config["skills"] = dict(sorted({**project.pins, **pins}.items()))
    if collections:
        config["collections"] = _collections_value([*project.collections, *collections])
    if not (root / CONFIG_FILE).exists():
        config["agents"] = options.agent or _agents_on_this_machine()
    elif options.agent:
        config["agents"] = list(dict.fromkeys([*project.agents, *options.agent]))
    return _save_and_sync(root, config, server, options)


def remove_command(options: argparse.Namespace) -> int:
    if not (options.skills or options.collection):
        raise CommandError("name a skill or a --collection to remove")
    project = find_project(options.user)
    config, removed = read_config(project.root), {name.lower() for name in _split_commas(options.collection)}
    required = _fetch_required(project)
    staying = {*required.skills} & {*options.skills} | required.collections & removed
    if unnamed := staying - {*project.pins, *map(str.lower, project.collections)}:
        raise CommandError(f"{min(unnamed)} is required by your site, so it cannot be removed", "REQUIRED")
    if project.config_error:
        raise CommandError(project.config_error)
    if unknown := removed - {name.lower() for name in project.collections}:
        raise CommandError(f"{project.root / CONFIG_FILE} does not name the collection {min(unknown)}")
    if unknown := set(options.skills) - set(project.pins):
        text = f"{min(unknown)} was not added by name to {project.root / CONFIG_FILE}"
        if (locked := read_lock_or_empty(project).skills.get(min(unknown))) and locked.required_by:
            raise CommandError(f"{text}; it stays while it is needed by {format_names(locked.required_by)}")
        raise CommandError(f"{text}; if it comes with a collection, remove that with --collection")
    config["collections"] = _collections_value([name for name in project.collections if name.lower() not in removed])
    if options.skills:
        config["skills"] = {name: pin for name, pin in project.pins.items() if name not in options.skills}
    for name in sorted(staying):
        warn(f"{name} is required by your site, so it stays at user scope")
    return _save_and_sync(project.root, config, None, options)


def _server_for(project: Project) -> Server:
    required_by = requiring_server(has_config=True) if project.is_user_scope else None
    return Server.for_project(project.server or required_by)


def _fetch_required(project: Project) -> Manifest:
    """Return the required skills, for a message. Sync keeps them in any case, so an outage stops nothing."""
    with suppress(CommandError):
        return fetch_manifest(_server_for(project), {"collections": EVERYTHING_REQUIRED, "dependencies": "false"})
    return Manifest()


def _root_to_add_in(for_user: bool) -> Path:
    """Return the project to add to. A folder with no project starts one, so that user scope never changes unasked."""
    nearest = nearest_root(Path.cwd())
    return Path.home() if for_user else nearest if nearest and not is_user_scope(nearest) else Path.cwd()


def _save_and_sync(root: Path, config: dict[str, Any], server: Server | None, options: argparse.Namespace) -> int:
    # The server is named so that a user of several servers, and whoever clones the project, gets the right one.
    if server and not (root / CONFIG_FILE).exists() and any(login.url == server.address for login in saved_logins()):
        config = {"server": server.address, **config}
    parse_project(root, config)  # A config that cannot be used is not written.
    write_config(root, config)
    project = read_project(root)
    warn(f"wrote {root / CONFIG_FILE}") if options.json else print_line(f"Wrote {root / CONFIG_FILE}")
    if not options.no_sync:
        return sync_once(SyncJob(project, project.agents), options.json)
    print_output(options.json, {"results": [], "unavailable": []})
    return 0


def _pick_collections(server: Server, chosen: list[str]) -> list[str]:
    rows = server.rows("/v1/collections", "name", "count", "description")
    choices = [Choice(row["name"], f"{format_count(row['count'], 'skill')}  {row['description']}") for row in rows]
    everything = Choice(WILDCARD, "every collection that you are a member of, now or later")
    return pick("Which collections?", [*choices, everything], chosen)


def _require_available(server: Server, selection: dict[str, str]) -> None:
    if unavailable := fetch_manifest(server, selection).unavailable:
        raise CommandError(f"{explain_unavailable(unavailable[0])}. Nothing was changed", "NOT_FOUND")


def _agents_on_this_machine() -> list[str]:
    # OpenClaw is skipped: it has its own workspace, and `skills/` in a project is likely to be someone's source.
    installed = [name for name, agent in AGENTS.items() if agent.program and shutil.which(agent.program)]
    return [name for name in installed if name != "openclaw"] or [DEFAULT_AGENT]


def _split_commas(lists: list[str]) -> list[str]:
    return [name.strip() for names in lists for name in names.split(",") if name.strip()]


def _collections_value(collections: list[str]) -> list[str] | str:
    distinct = list(dict.fromkeys(collections))
    return WILDCARD if distinct == [WILDCARD] else distinct


class Choice(NamedTuple):
    name: str
    description: str


class _Checklist:
    def __init__(self, choices: Sequence[Choice], ticked: Sequence[str]) -> None:
        self._choices, self._filter, self._row = choices, "", 0
        self.ticked = [choice.name for choice in choices if choice.name in ticked]

    def _matching(self) -> list[Choice]:
        return [choice for choice in self._choices if self._filter.lower() in " ".join(choice).lower()]

    def press(self, key: str) -> bool:
        """Handle a key, and return whether the choice is made. With nothing ticked, Enter picks the current row."""
        matching = self._matching()
        current = matching[self._row].name if matching else None
        if key in (_ESCAPE, "\x03", "\x04"):
            raise KeyboardInterrupt
        if key in ("\r", "\n"):
            self.ticked = self.ticked or ([current] if current else [])
            return bool(self.ticked)
        if key == " " and current:
            self.ticked.remove(current) if current in self.ticked else self.ticked.append(current)
        elif key in (_UP, _DOWN) and matching:
            self._row = (self._row + (1 if key == _DOWN else -1)) % len(matching)
        elif key in ("\x7f", "\b"):
            self._filter, self._row = self._filter[:-1], 0
        elif key.isprintable():
            self._filter, self._row = self._filter + key.strip(), 0
        return False

    def lines(self, rows: int) -> list[str]:
        matching, width = self._matching(), max(len(choice.name) for choice in self._choices)
        first = max(0, self._row - rows + 1)
        shown = [
            f"{'>' if row == self._row else ' '} [{'x' if name in self.ticked else ' '}] {name:<{width}}  {description}"
            for row, (name, description) in enumerate(matching[first : first + rows], first)
        ]
        return [*shown, f"  {len(self.ticked)} ticked, {len(matching)} listed. Filter: {self._filter}"]


def pick(question: str, choices: Sequence[Choice], ticked: Sequence[str]) -> list[str]:
    """Let the user tick choices, and return their names. It draws on standard error, to keep `--json` output clean."""
    checklist, drawn = _Checklist(choices, ticked), 0

    def draw(lines: list[str]) -> int:
        # A line that wrapped would not be erased by the next drawing.
        text = "".join(f"{_truncate(printable(line), shutil.get_terminal_size().columns - 1)}\n" for line in lines)
        print(f"\x1b[{drawn}F\x1b[J" if drawn else "", text, sep="", end="", file=sys.stderr, flush=True)
        return len(lines)

    with _keyboard() as read_keys:
        while True:
            rows = max(1, min(_MAX_ROWS, shutil.get_terminal_size().lines - 3))
            drawn = draw([f"{question} ({_PICKER_HELP})", *checklist.lines(rows)])
            if any(checklist.press(key) for key in read_keys()):
                draw([f"{question} {', '.join(checklist.ticked)}"])
                return checklist.ticked


def _truncate(line: str, columns: int) -> str:
    """Cut a line to `columns`, assuming that every character from U+1100 up is two columns wide."""
    for index, letter in enumerate(line):
        columns -= 1 if letter < "\u1100" else 2
        if columns < 0:
            return line[:index]
    return line


@contextmanager
def _keyboard() -> Iterator[Callable[[], list[str]]]:
    if sys.platform == "win32":
        import msvcrt

        def read_key() -> list[str]:
            key = msvcrt.getwch()
            return [{"H": _UP, "P": _DOWN}.get(msvcrt.getwch(), "\0") if key in "\0\xe0" else key]

        os.system("")  # This makes the Windows console obey escape codes.
        yield read_key
    else:
        import termios
        import tty

        def read_keys() -> list[str]:
            typed = os.read(sys.stdin.fileno(), 1024).decode(errors="ignore") or "\x04"
            return [key.replace("\x1bO", "\x1b[") for key in _KEY.findall(typed)]

        before = termios.tcgetattr(sys.stdin)
        tty.setcbreak(sys.stdin, termios.TCSANOW)
        try:
            yield read_keys
        finally:
            termios.tcsetattr(sys.stdin, termios.TCSADRAIN, before)
