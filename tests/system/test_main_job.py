"""One person pushes, another approves, a project receives exactly that, and a withdrawal takes it away."""

import json
import os
import re
import shlex
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from skillnote.format.limits import MIB
from tests.samples import read_tree, skill_md, unpack_corpus, write_tree

README = Path(__file__).parents[2] / "README.md"


def people(site):
    author, reviewer = site.add_user("author", "read,write"), site.add_user("reviewer", "read,review")
    assert site.call(author, "POST", "/v1/collections", {"name": "team"})[0] == 201
    site.manage("add_member", "team", "reviewer", "--role", "reviewer")
    return author, reviewer


def project_in(folder):
    return write_tree(folder, {".skillnote.json": '{"collections": ["team"], "agents": ["claude-code", "codex"]}'})


def results(ran):
    return json.loads(ran.stdout)["results"]


def test_the_readmes_commands(sqlite_site, tmp_path):
    block = re.search(r"## From a folder to an agent\n.*?```sh\n(.*?)```", README.read_text(), re.S)[1]
    path = f"{shlex.quote(os.path.dirname(sqlite_site.command))}:$PATH"
    script = block.replace("$PWD/.venv/bin:$PATH", path)
    environment = {**sqlite_site.environment, "SKILLNOTE_URL": sqlite_site.url, "TMPDIR": str(tmp_path)}
    ran = subprocess.run(
        ["bash", "-e", "-c", script], env=environment, cwd=tmp_path, input="", capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stderr
    assert re.findall(r"^(\w+) +\.claude/skills/small-commits", ran.stdout, re.M) == ["installed", "removed"]
    (project,) = tmp_path.glob("*/.skillnote.json")
    assert read_tree(project.parent / ".claude/skills") == {}


def test_main_job(any_site, tmp_path):
    site, (author, reviewer) = any_site, people(any_site)
    files = {"SKILL.md": skill_md(), "bin/run": "#!/bin/sh\n", "données/big.bin": os.urandom(20 * MIB)}
    skill, project = write_tree(tmp_path / "notes", files), project_in(tmp_path / "project")
    (skill / "bin/run").chmod(0o755)
    assert site.run("push", skill, "--collection", "team", token=author).returncode == 0
    assert results(site.run("sync", "--json", token=author, cwd=project)) == []
    assert site.run("review", "approve", "notes", token=author).returncode == 1
    assert site.run("review", "approve", "notes", token=reviewer).returncode == 0

    with ThreadPoolExecutor(3) as pool:
        syncs = list(pool.map(lambda _: site.run("sync", "--json", token=author, cwd=project), range(3)))
    assert Counter(result["outcome"] for ran in syncs for result in results(ran)) == {"installed": 2, "unchanged": 4}
    assert (
        read_tree(project / ".claude/skills/notes") == read_tree(project / ".agents/skills/notes") == read_tree(skill)
    )

    assert site.run("withdraw", "notes", "--reason", "A drill.", token=reviewer).returncode == 0
    with ThreadPoolExecutor(8) as pool:
        manifests = pool.map(lambda _: site.call(author, "GET", "/v1/sync")[1]["skills"], range(40))
        assert list(manifests) == [[]] * 40
    assert site.run("sync", token=author, cwd=project).returncode == 0
    assert list(project.glob(".*/skills/*")) == []
    assert "Traceback" not in site.log


def test_main_job_on_public_skills(sqlite_site, tmp_path):
    corpus, project = unpack_corpus(tmp_path / "corpus"), project_in(tmp_path / "project")
    site, (author, reviewer) = sqlite_site, people(sqlite_site)
    pushed = results(site.run("push", corpus, "--collection", "team", "--json", token=author))

    accounted = {Path(result["path"], "SKILL.md") for result in pushed}
    for result in pushed:
        nested = (message.partition(": a nested")[0] for message in result["messages"] if ": a nested" in message)
        accounted.update(Path(result["path"], inner) for inner in nested)
    assert accounted == set(corpus.rglob("SKILL.md"))
    distinct = [r for r in pushed if not re.search("taken first by|identical to", " ".join(r["messages"]))]
    accepted = [result for result in distinct if result["outcome"] == "proposed"]
    assert len(accepted) >= 0.99 * len(distinct)

    site.run("review", "approve", "--all", token=reviewer)
    assert site.run("sync", token=author, cwd=project).returncode == 0
    assert len(list((project / ".claude/skills").iterdir())) == len(accepted)
    for result in accepted:
        source, delivered = read_tree(result["path"]), read_tree(project / ".claude/skills" / result["name"])
        if any("quoted the description" in message for message in result["messages"]):
            assert source.pop("SKILL.md") != delivered.pop("SKILL.md")
        assert delivered == source, result["path"]

    changes = site.call(reviewer, "GET", "/v1/changes")
    again = results(site.run("push", corpus, "--collection", "team", "--json", token=author))
    assert [result["outcome"] for result in again] == [r["outcome"].replace("proposed", "unchanged") for r in pushed]
    assert site.call(reviewer, "GET", "/v1/changes") == changes
