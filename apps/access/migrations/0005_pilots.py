import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("access", "0004_required_and_managed"),
        ("accounts", "0006_scim"),
    ]

    operations = [
        migrations.AddField(
            model_name="collection",
            name="pilot_group",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="piloting",
                to="accounts.group",
            ),
        ),
        migrations.AddField(
            model_name="collection",
            name="pilot_hours",
            field=models.PositiveIntegerField(db_default=0, default=0),
        ),
    ]
