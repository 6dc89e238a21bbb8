from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("search", "0002_embedding_signs"),
        ("versioning", "0006_requirements"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="embedding",
            name="embedding_once",
        ),
        migrations.RemoveConstraint(
            model_name="overlap",
            name="overlap_once",
        ),
        migrations.AddField(
            model_name="embedding",
            name="plugin_skill",
            field=models.CharField(blank=True, default="", max_length=255),
        ),
        migrations.AddField(
            model_name="overlap",
            name="first_plugin_skill",
            field=models.CharField(blank=True, default="", max_length=255),
        ),
        migrations.AddField(
            model_name="overlap",
            name="second_plugin_skill",
            field=models.CharField(blank=True, default="", max_length=255),
        ),
        migrations.AddConstraint(
            model_name="embedding",
            constraint=models.UniqueConstraint(fields=("revision", "model", "plugin_skill"), name="embedding_once"),
        ),
        migrations.AddConstraint(
            model_name="overlap",
            constraint=models.UniqueConstraint(
                fields=("first", "second", "first_plugin_skill", "second_plugin_skill"), name="overlap_once"
            ),
        ),
    ]
