import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("publishing", "0002_releases"),
    ]

    operations = [
        migrations.CreateModel(
            name="Pilot",
            fields=[
                (
                    "version",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="pilot",
                        serialize=False,
                        to="publishing.version",
                    ),
                ),
                ("admitted_to", models.JSONField(default=list)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("running", "Running"),
                            ("promoted", "Promoted"),
                            ("replaced", "Replaced"),
                            ("stopped", "Stopped"),
                        ],
                        db_index=True,
                        default="running",
                        max_length=16,
                    ),
                ),
                ("ended_at", models.DateTimeField(null=True)),
                ("reason", models.TextField(blank=True)),
                (
                    "baseline",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="publishing.version"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="publication",
            name="last_pilot",
            field=models.OneToOneField(null=True, on_delete=django.db.models.deletion.PROTECT, to="publishing.pilot"),
        ),
    ]
