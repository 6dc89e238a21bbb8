from collections import defaultdict
from contextlib import suppress

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

from skillnote.format.errors import FormatError
from skillnote.format.frontmatter import parse_frontmatter
from skillnote.format.requires import collect_needs


def fill_in(apps, schema_editor):
    database = schema_editor.connection.alias
    revisions, plugin_skills, requirements = (
        apps.get_model("versioning", name).objects.using(database)
        for name in ("Revision", "PluginSkill", "Requirement")
    )
    own_names, frontmatters = defaultdict(set), defaultdict(list)
    for digest, name in plugin_skills.values_list("revision_id", "name"):
        own_names[digest].add(name)
    for table, columns in ((revisions, ("pk", "name")), (plugin_skills, ("revision_id", "revision__name"))):
        declaring = table.filter(extra_frontmatter__contains="requires")
        for digest, name, text in declaring.values_list(*columns, "extra_frontmatter").iterator():
            own_names[digest].add(name)
            with suppress(FormatError):  # It was accepted under other limits.
                frontmatters[digest].append(parse_frontmatter(f"{text}\n", settings.LIMITS))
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
