"""Sends a push: first the digests, then in batches the skills that the server lacks, and last what to keep."""

from __future__ import annotations

import argparse
import json
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import IO, Any

from skillnote.client.console import CommandError, Progress, warn
from skillnote.client.provenance import GitSources
from skillnote.client.server import Server, ServerRefusal
from skillnote.client.sync.compare import SyncedFolders, base_files, normalize_edits
from skillnote.client.sync.folders import with_recorded_modes
from skillnote.format.archive import pack
from skillnote.format.errors import FormatError, Message, printable
from skillnote.format.find import LEFT_OUT, FoundSkill
from skillnote.format.limits import MIB
from skillnote.format.paths import to_disk
from skillnote.format.tree import digest

_BATCH_SKILLS = 40
_BATCH_BYTES = 16 * MIB
# The first characters would end a name in a header or a ZIP. The second cannot be written as UTF-8.
_NOT_SENDABLE = re.compile(r'["\\:\x00-\x1f]')
_UNDECODED = re.compile("[\ud800-\udfff]")

Result = dict[str, Any]


class Uploader:
    def __init__(self, server: Server, synced: SyncedFolders, options: argparse.Namespace) -> None:
        self._server, self._options = server, options
        self._copy_at = cache(synced.copy_at)  # It looks for a project in every folder above the skill.
        self._sources = GitSources(options.repository, options.commit, options.pull_request)
        self._fields = {
            "collection": printable(options.collection),
            "note": options.note,
            "create_collection": json.dumps(options.create),
            "prunes": json.dumps(options.prune),
            "dry_run": json.dumps(options.dry_run),
        }
        self._first_by_name: dict[str, dict[str, str]] = {}

    def run(self, skills: list[FoundSkill]) -> list[Result]:
        results: dict[int, Result] = {}
        try:
            results = self._find_unchanged(skills)
            changed = [index for index in range(len(skills)) if index not in results]
            progress, indexes = Progress("Checked" if self._options.dry_run else "Pushed", len(changed)), iter(changed)
            for batch in _batches([skills[index] for index in changed]):
                results.update((next(indexes), result) for result in self._send(batch))
                progress.advance(len(batch))
        except CommandError as error:
            # Each remaining skill is reported as refused. Pushing again carries on from here.
            reason = f"{error} Add --create to make it." if error.code == "COLLECTION_NOT_FOUND" else str(error)
            if not results and not self._options.json:
                raise CommandError(reason, error.code) from error
            warn(reason)
            message = reason if isinstance(error, ServerRefusal) else f"not confirmed: {reason}"
            return [results.get(index) or _refused_result(skill, message) for index, skill in enumerate(skills)]
        return [results[index] for index in range(len(skills))]

    def _find_unchanged(self, skills: list[FoundSkill]) -> dict[int, Result]:
        """Return by index the results that the server can give from a digest."""
        folders = {}
        for index, skill in enumerate(skills):
            if self._fields["collection"] and not (skill.error or self._is_synced(skill)):
                name, is_folder = _safe_file_name(skill.folder or skill.file_stem), bool(skill.folder)
                folder = {"path": printable(skill.path), "name": name, "is_folder": is_folder}
                folder |= {"is_plugin": True} if skill.is_plugin else {}
                with suppress(FormatError):  # Sending it will say which file cannot be read.
                    folders[index] = {**folder, "digest": digest(skill.files)}
        answers = self._ask("unchanged", skills=list(folders.values())) if folders else []
        return {index: self._to_result(skills[index], answer) for index, answer in zip(folders, answers) if answer}

    def prune(self, skills: list[FoundSkill], results: list[Result]) -> list[Result]:
        """Propose to archive the collection's other skills."""
        if all(map(self._is_synced, skills)):
            raise CommandError("the push has no skills besides synced ones")
        options = self._options
        own = [skill for skill in skills if not self._is_synced(skill)]
        source = None if options.no_provenance else self._sources.of_all(options.paths, own)
        keep = sorted({result["name"] for result in results})
        note = options.note.encode(errors="replace").decode()
        kinds = {"plugins": True} if options.plugins else {}
        answers = self._ask("prune", keep=keep, note=note, provenance=source, dry_run=options.dry_run, **kinds)
        return [{**answer, "left_out": []} for answer in answers]

    def _ask(self, step: str, **fields: Any) -> list[Any]:
        try:
            reply = self._server.post(f"/v1/push/{step}", {"collection": self._fields["collection"], **fields})
        except ServerRefusal as refusal:
            if refusal.code == "COLLECTION_NOT_FOUND" and self._options.create:
                return []
            raise
        if not (isinstance(reply, dict) and isinstance(reply.get("results"), list)):
            raise self._server.not_a_registry()
        return list(reply["results"])

    def _is_synced(self, skill: FoundSkill) -> bool:
        return self._copy_at(to_disk(skill.path)) is not None

    def _send(self, batch: list[FoundSkill]) -> list[Result]:
        results = {index: _refused_result(skill, str(skill.error)) for index, skill in enumerate(batch) if skill.error}
        with tempfile.TemporaryFile() as body:
            form = _MultipartForm(body)
            for index, skill in enumerate(batch):
                try:
                    if index not in results:
                        batch[index], base = self._with_base(skill)
                        # A synced skill came from the server, whatever repository it lies in.
                        source = None if base or self._options.no_provenance else self._sources.of_skill(skill)
                        form.add_skill(batch[index], base, source)
                except FormatError as error:
                    results[index] = _refused_result(skill, str(error))
            sent = [index for index in range(len(batch)) if index not in results]
            if sent:
                plugins = json.dumps(batch[0].is_plugin)
                form.finish({**self._fields, "plugins": plugins, "earlier": json.dumps(self._first_by_name)})
                answers = self._upload(body, form.content_type, len(sent))
                results.update((index, self._to_result(batch[index], answer)) for index, answer in zip(sent, answers))
        return [results[index] for index in range(len(batch))]

    def _with_base(self, skill: FoundSkill) -> tuple[FoundSkill, str]:
        """Return the skill to send and, if it was synced, its base revision, which also decides its collection."""
        copy = self._copy_at(to_disk(skill.path))
        # A trial's digest is no version, so it cannot be a base. Its author's push then updates their change.
        if copy is None or copy.is_trial:
            if not self._fields["collection"]:
                what = "on trial" if copy else "not a synced skill"
                raise FormatError(f"it is {what}, so name its home with --collection")
            return skill, ""
        files = with_recorded_modes(list(skill.files), copy.executables)
        try:
            with base_files(self._server, skill.folder, copy) as base:
                files = normalize_edits(files, base, copy)
        except CommandError as error:
            if error.code != "NOT_SERVED":  # The server decides whether to accept a fix to a withdrawn version.
                raise
            files = normalize_edits(files, [], copy)
        dropped = sorted({file.path for file in skill.files} - {file.path for file in files})
        messages = (Message(LEFT_OUT, "left out: an earlier version's .gitignore names it", path) for path in dropped)
        skill = replace(skill, files=tuple(files), messages=(*skill.messages, *messages))
        return skill, f"{copy.id}@sha256:{copy.digest}"

    def _upload(self, body: IO[bytes], content_type: str, expected: int) -> list[Result]:
        try:
            reply = self._server.upload("/v1/push", body, content_type)
        except ServerRefusal as refusal:
            if "results" not in refusal.details:
                raise
            reply = refusal.details
        answers = reply.get("results") if isinstance(reply, dict) else None
        if not isinstance(answers, list) or len(answers) != expected:
            raise self._server.not_a_registry()
        return answers

    def _to_result(self, skill: FoundSkill, answer: Result) -> Result:
        if answer["outcome"] != "refused":
            self._first_by_name.setdefault(answer["name"], {"path": printable(skill.path), "digest": answer["digest"]})
        # Only the client knows about symlinks and left-out files, so its messages are added.
        messages = list(dict.fromkeys([*map(str, skill.messages), *answer["messages"]]))
        left_out = [message.path for message in skill.messages if message.code == LEFT_OUT]
        defaults: Result = {"added": [], "removed": [], "kept": []}
        return {**defaults, **answer, "path": skill.path, "messages": messages, "left_out": left_out}


def _refused_result(skill: FoundSkill, message: str) -> Result:
    result = {"path": skill.path, "name": None, "outcome": "refused", "messages": [message], "digest": None}
    paths: Result = {"added": [], "removed": [], "kept": [], "left_out": []}
    kind = "plugin" if skill.is_plugin else "skill"
    return {**result, "kind": kind, "change": None, "archive": False, "notable": False, **paths}


def _batches(skills: list[FoundSkill]) -> Iterator[list[FoundSkill]]:
    """A request asks for plugins in all its files or in none. So skills and plugins are sent apart."""
    batch: list[FoundSkill] = []
    size = 0
    for skill in skills:
        skill_size = sum(file.size for file in skill.files)
        is_full = len(batch) == _BATCH_SKILLS or size + skill_size > _BATCH_BYTES
        if batch and (is_full or skill.is_plugin != batch[0].is_plugin):
            yield batch
            batch, size = [], 0
        batch.append(skill)
        size += skill_size
    if batch:
        yield batch


class _MultipartForm:
    """A multipart body that is written to a file, so that a large skill is never held in memory."""

    def __init__(self, body: IO[bytes]) -> None:
        self._body = body
        self._boundary = uuid.uuid4().hex
        self.content_type = f"multipart/form-data; boundary={self._boundary}"

    def add_skill(self, skill: FoundSkill, base: str, source: object) -> None:
        """Add a skill under its folder's or file's name, which the server uses if the skill has no name."""
        stem = _safe_file_name(skill.file_stem) or "-"
        if skill.is_lone_file:  # In a ZIP it would count as the whole folder, and delete the skill's other files.
            self._open_part(f'name="files"; filename="{stem}.md"')
            self._body.write(skill.files[0].read())
        else:
            with tempfile.SpooledTemporaryFile(MIB) as archive:
                pack(skill.files, archive, folder=_safe_file_name(skill.folder))
                archive.seek(0)
                self._open_part(f'name="files"; filename="{stem}.zip"')
                shutil.copyfileobj(archive, self._body)
        self._body.write(b"\r\n")
        self._add_field("paths", printable(skill.path))
        self._add_field("bases", base)
        self._add_field("provenance", json.dumps(source))

    def finish(self, fields: dict[str, str]) -> None:
        for name, value in fields.items():
            self._add_field(name, value)
        self._body.write(f"--{self._boundary}--\r\n".encode())

    def _add_field(self, name: str, value: str) -> None:
        self._open_part(f'name="{name}"')
        self._body.write(value.encode(errors="replace") + b"\r\n")

    def _open_part(self, disposition: str) -> None:
        self._body.write(f"--{self._boundary}\r\nContent-Disposition: form-data; {disposition}\r\n\r\n".encode())


def _safe_file_name(name: str) -> str:
    """Keep every letter for the server to repair, but drop a leading dot, which would mark the folder as clutter."""
    return _UNDECODED.sub("\ufffd", _NOT_SENDABLE.sub("-", name)).lstrip("._")[:200]
