"""A few skills on different subjects, and copies of some in other words."""

from tests.cast import ok
from tests.samples import skill_md

SKILLS = {
    "postgres-tuning": (
        "Speeds up slow PostgreSQL queries. Use when a query or a report takes too long.",
        "Run EXPLAIN ANALYZE and read the plan from the inside out. Look for sequential scans on large tables, and "
        "add an index on the filtered columns. Check that autovacuum keeps the statistics fresh. Raise work_mem if a "
        "sort spills to disk. Measure the query again after each change.",
    ),
    "release-notes": (
        "Writes release notes from merged pull requests. Use before tagging a version.",
        "List the pull requests merged since the last tag. Group them as features, fixes and breaking changes. "
        "Write one line for each, for a customer and not for a developer. Put upgrade steps first, thank outside "
        "contributors, and add the result to the changelog.",
    ),
    "kubernetes-rollout": (
        "Deploys a service to Kubernetes and watches the rollout.",
        "Apply the manifests with kubectl. Wait until the pods pass their readiness probes. If one is stuck in "
        "CrashLoopBackOff, read its logs and undo the deployment.",
    ),
    "incident-review": (
        "Leads a blameless review after an outage.",
        "Build the timeline from the pager and the chat. Name the causes, not the people. Give each action an owner. "
        "Quote markup such as <script>alert(1)</script> as it was logged.",
    ),
    "dotnet-style": ("Formats C# code for .NET projects.", "Prefer records, and seal classes."),
    "meeting-minutes": ("会議の議事録を作成します。", "決定事項と担当者を箇条書きにしてください。"),
    "contract-check": ("审查合同条款并指出风险。", "先看付款条件，再看违约责任和税。"),
}
REWORDED = {
    "faster-sql": (
        "Finds out why the database is sluggish, and mends it.",
        "Start with the plan that EXPLAIN ANALYZE prints, innermost node first. A sequential scan of a big table "
        "wants an index on whichever columns are filtered. Stale statistics mean autovacuum is behind. Sorts that "
        "spill need more work_mem. Time the query after every change.",
    ),
    "announce-version": (
        "Writes the release notes for a version from its merged pull requests.",
        "Open the template in the wiki and fill in every heading. Ask marketing for a picture.",
    ),
}


def files_of(skills):
    return {f"{name}/SKILL.md": skill_md(name, body, description=about) for name, (about, body) in skills.items()}


def stock(team, skills, collection="team"):
    team.set_policy(collection, required_approvals=0)
    results = ok(team.editor.push(files_of(skills), collection))["results"]
    assert {result["outcome"] for result in results} == {"live"}
