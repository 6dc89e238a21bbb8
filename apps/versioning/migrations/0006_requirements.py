from collections import defaultdict
from contextlib import suppress

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

from skillnote.format.errors import FormatError
from skillnote.format.repair import repair
from skillnote.format.requires import collect_needs


def fill_in(apps, schema_editor):
    """Use the parser of whichever release runs this, since `verify` compares the rows with what that parser reads."""
    database = schema_editor.connection.alias
    revisions, plugin_skills, requirements, chunks = (
        apps.get_model("versioning", name).objects.using(database)
        for name in ("Revision", "PluginSkill", "Requirement", "Chunk")
    )
    own_names, frontmatters = defaultdict(set), defaultdict(list)
    for digest, name in plugin_skills.values_list("revision_id", "name"):
        own_names[digest].add(name)
    for table, columns in ((revisions, ("pk", "name")), (plugin_skills, ("revision_id", "revision__name"))):
        declaring = table.filter(extra_frontmatter__contains="requires")
        for digest, name, sha256 in declaring.values_list(*columns, "skill_md_id"):
            # The column alone may not parse, since it can refer to an anchor in the description.
            text = b"".join(chunks.filter(sha256=sha256).order_by("index").values_list("data", flat=True))
            own_names[digest].add(name)
            with suppress(FormatError):  # It was accepted under other limits.
                frontmatters[digest].append(repair(text, name, settings.LIMITS).frontmatter)
    rows = [
        requirements.model(revision_id=digest, name=need.name, pin=need.pin)
        for digest, declared in frontmatters.items()
        for need in collect_needs(declared, own_names[digest])
    ]
    requirements.bulk_create(rows, batch_size=200)


class Migration(migrations.Migration):
    dependencies = [("versioning", "0005_plugins")]

    operations = [
        migrations.CreateModel(
            name="Requirement",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=64)),
                ("pin", models.CharField(blank=True, max_length=128)),
                (
                    "revision",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="requirements",
                        to="versioning.revision",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("revision", "name", "pin"), name="requirement_once")],
                "indexes": [models.Index(fields=["name"], name="requirement_by_name")],
            },
        ),
        migrations.RunPython(fill_in, migrations.RunPython.noop),
    ]
