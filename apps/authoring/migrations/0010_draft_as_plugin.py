from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("authoring", "0009_pilots"),
    ]

    operations = [
        migrations.AddField(
            model_name="draft",
            name="as_plugin",
            field=models.BooleanField(db_default=False, default=False),
        ),
    ]
