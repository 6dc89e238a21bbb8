from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("authoring", "0008_repaired_folders"),
    ]

    operations = [
        migrations.AddField(
            model_name="change",
            name="revives",
            field=models.JSONField(db_default=[], default=list),
        ),
    ]
