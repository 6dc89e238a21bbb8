import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("versioning", "0004_portable_digests"),
    ]

    operations = [
        migrations.AddField(
            model_name="revision",
            name="kind",
            field=models.CharField(db_default="skill", default="skill", max_length=8),
        ),
        migrations.AlterField(
            model_name="revision",
            name="skill_md",
            field=models.ForeignKey(null=True, on_delete=django.db.models.deletion.PROTECT, to="versioning.blob"),
        ),
        migrations.CreateModel(
            name="PluginSkill",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=255)),
                ("path", models.TextField()),
                ("description", models.TextField()),
                ("extra_frontmatter", models.TextField(blank=True)),
                (
                    "revision",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="plugin_skills",
                        to="versioning.revision",
                    ),
                ),
                ("skill_md", models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, to="versioning.blob")),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("revision", "name"), name="skill_once_per_plugin")],
            },
        ),
    ]
