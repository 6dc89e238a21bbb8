"""The answer of `GET /v1/fleet`, by which this machine judges any skill offline.

The last answer of each server is kept in the config folder. Only a newer answer replaces it, so a site's mode holds
while its server is away, after the token is revoked, and after `logout`.
"""

from __future__ import annotations

import json
import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote, unquote

from skillnote.client.files import config_folder, private_folder, read_object, write_file

if TYPE_CHECKING:
    from skillnote.client.server import Server

IGNORE, REPORT, BLOCK = MODES = ("ignore", "report", "block")
FLEET_ROUTE = "/v1/fleet"
_FOLDER = "fleet"
_REPORTED = "the name and digest of each skill that sync did not write, but never its path or text"


class Withdrawal(NamedTuple):
    version: int | None
    reason: str
    at: str


class Revision(NamedTuple):
    """Content that a server approved, and may since have withdrawn."""

    name: str
    digest: str
    is_live: bool = False  # For a member of its group, a pilot is live too.
    withdrawal: Withdrawal | None = None


class Fleet(NamedTuple):
    address: str
    mode: str
    etag: str | None
    revisions: dict[str, Revision]  # The keys are digests, and the portable digests of those that have another.
    required: dict[str, str]  # This maps the name of each required skill to its live digest.
    allowed_skills: set[tuple[str, str]]  # Each item is a name and a digest.
    allowed_marketplaces: list[str]
    plugins: frozenset[str] = frozenset()  # These names are those of plugins.

    @property
    def is_unknown(self) -> bool:
        """Whether all that is known is that the site blocks, as when its saved answer is damaged."""
        return self == _unknown_fleet(self.address)


def refresh_fleet(server: Server) -> Fleet:
    """Ask the server, and save its answer. Raise CommandError, and keep the last answer, if it gives none."""
    from skillnote.client.differences import fetch_answer  # Most hooks only read the saved answer.

    saved, held = load_fleet(server.address), read_object(_answer_file(server.address)).get("answer")
    changed = fetch_answer(server, FLEET_ROUTE, {}, saved.etag if saved else None, held)
    if changed is None:
        assert saved
        return saved
    answer, etag = changed
    try:
        fleet = _parse_fleet(server.address, answer, etag)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise server.not_a_registry() from error
    private_folder(_FOLDER)
    if fleet.mode == BLOCK:
        _block_marker(server.address).touch()
    write_file(_answer_file(server.address), json.dumps({"etag": etag, "answer": answer}).encode())
    if fleet.mode != BLOCK:
        _block_marker(server.address).unlink(missing_ok=True)
    return fleet


def load_fleet(address: str) -> Fleet | None:
    """Return the last answer of the server at `address`, which is `Server.address`, or None if there is none."""
    with suppress(AttributeError, KeyError, OSError, RecursionError, TypeError, ValueError):
        return _parse_saved(address, _answer_file(address).read_bytes())
    return _unknown_fleet(address) if os.path.exists(_block_marker(address)) else None


def load_fleets(managed_server: str | None = None, fails_closed: bool = False) -> list[Fleet]:
    """Return the last answer of every server that this machine has asked. No project or variable narrows them.

    The arguments are those of a managed hook. While the administrator's server blocks, no other can approve a skill.
    """
    addresses = {unquote(path.stem) for path in (config_folder() / _FOLDER).glob("http*")}
    fleets = {address: fleet for address in sorted(addresses) if (fleet := load_fleet(address))}
    if managed_server and fails_closed:
        fleets.setdefault(managed_server, _unknown_fleet(managed_server))
    if (managed := fleets.get(managed_server or "")) and managed.mode == BLOCK:
        others = (fleet for fleet in fleets.values() if fleet is not managed)
        return [managed, *(fleet._replace(mode=REPORT) if fleet.mode == BLOCK else fleet for fleet in others)]
    return list(fleets.values())


def is_any_site_blocking() -> bool:
    """Return whether a site's last known mode is `block`, without reading any answer."""
    return any((config_folder() / _FOLDER).glob(f"*.{BLOCK}"))


def describe_mode(fleet: Fleet) -> str:
    """Return the sentence that tells a developer what the site's mode does, or "" if it does nothing."""
    if fleet.mode == IGNORE:
        return ""
    blocks = "blocks skills that it has not approved, and " if fleet.mode == BLOCK else ""
    return f"{fleet.address} {blocks}is told {_REPORTED}. `skillnote audit` lists them."


def _unknown_fleet(address: str) -> Fleet:
    return Fleet(address, BLOCK, None, {}, {}, set(), [])


@lru_cache(maxsize=4)  # One hook asks for the same answer several times.
def _parse_saved(address: str, content: bytes) -> Fleet:
    saved = json.loads(content)
    return _parse_fleet(address, saved["answer"], saved["etag"])


def _parse_fleet(address: str, answer: Any, etag: str | None) -> Fleet:
    if answer["unapproved_skills"] not in MODES:
        raise ValueError
    withdrawn, served, portable, required = [], [], {}, {}
    for skill in answer["skills"]:
        name, live = str(skill["name"]), skill["digest"]
        for entry in skill["withdrawn"]:
            withdrawal = Withdrawal(entry["version"], str(entry["reason"]), str(entry["at"]))
            withdrawn.append(Revision(name, entry["digest"], withdrawal=withdrawal))
        served += [Revision(name, digest, is_live=digest == skill.get("pilot")) for digest in skill["approved"]]
        served += [Revision(name, live, is_live=True)] if live else []
        portable.update(skill.get("portable", ()))
        if live and skill["required"]:
            required[name] = live
    # The later of two entries wins: what is served over what was withdrawn, and an exact digest over a portable one.
    exact = {revision.digest: revision for revision in (*withdrawn, *served)}
    revisions = {**{portable.get(each.digest, each.digest): each for each in (*withdrawn, *served)}, **exact}
    allowed = {(str(entry["name"]), str(entry["digest"])) for entry in answer["allowed_skills"]}
    marketplaces = list(map(str, answer["allowed_marketplaces"]))
    plugins = frozenset(str(skill["name"]) for skill in answer["skills"] if skill.get("kind") == "plugin")
    return Fleet(address, answer["unapproved_skills"], etag, revisions, required, allowed, marketplaces, plugins)


def _answer_file(address: str) -> Path:
    return config_folder() / _FOLDER / f"{quote(address, safe='')}.json"


def _block_marker(address: str) -> Path:
    """Return an empty file that exists while the site blocks, so that damage to the answer cannot lift the block."""
    return _answer_file(address).with_suffix(f".{BLOCK}")
