"""What the site holds at the end, read through its API, as the same facts that the clients were promised."""

from collections import Counter

from tests.faults.reading import COLLECTION

_ABOUT_SKILLS = "change.proposed,change.approval_given,skill.published,skill.withdrawn,revision.withdrawn,eval.finished"


def stored_facts(client, record, jobs):
    facts = Counter((event["kind"], event["subject"]) for event in client.get(f"/v1/audit?kind={_ABOUT_SKILLS}"))
    facts.update((event["kind"], event["collection"]) for event in client.get("/v1/audit?kind=source.imported"))
    facts.update({("use", row["slug"]): row["call_count"] for row in client.get("/v1/analytics/skill-calls")})
    for name in record.lives:
        versions = client.insist("GET", f"/v1/skills/{name}/content-versions", (200, 404))
        if versions.status_code == 200:
            facts.update(("version", name, each["version"], each["digest"]) for each in versions.json())
            facts["comment", name] += len(client.get(f"/v1/skills/{name}/comments"))
    for name, run in jobs.evals.items():
        facts["transcript", name] += len(client.get(f"/v1/evals/{run}/transcripts"))
    return facts


def has_sent_everything(client, record):
    """The site has no delivery left to send or to repeat, and none that it has yet to queue."""
    (webhook,) = client.get(f"/v1/collections/{COLLECTION}/webhooks")
    deliveries = client.get(f"/v1/collections/{COLLECTION}/webhooks/{webhook['id']}/deliveries")
    promised = sum(fact[0] == "webhook" for fact in record.promises)
    return len(deliveries) >= promised and all(delivery["state"] != "queued" for delivery in deliveries)
