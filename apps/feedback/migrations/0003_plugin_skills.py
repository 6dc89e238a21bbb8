from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("feedback", "0002_suggestions"),
        ("versioning", "0006_requirements"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="dailyrating",
            name="daily_rating_once",
        ),
        migrations.RemoveConstraint(
            model_name="dailyuse",
            name="daily_use_once",
        ),
        migrations.RemoveConstraint(
            model_name="detaileduse",
            name="detailed_use_once",
        ),
        migrations.RemoveConstraint(
            model_name="runninguse",
            name="running_use_once",
        ),
        migrations.RemoveConstraint(
            model_name="suggestiontotal",
            name="suggestion_total_once",
        ),
        migrations.AddField(
            model_name="comment",
            name="plugin_skill",
            field=models.CharField(blank=True, db_default="", default="", max_length=255),
        ),
        migrations.AddField(
            model_name="dailyrating",
            name="plugin_skill",
            field=models.CharField(blank=True, db_default="", default="", max_length=255),
        ),
        migrations.AddField(
            model_name="dailyuse",
            name="plugin_skill",
            field=models.CharField(blank=True, db_default="", default="", max_length=255),
        ),
        migrations.AddField(
            model_name="detaileduse",
            name="plugin_skill",
            field=models.CharField(blank=True, db_default="", default="", max_length=255),
        ),
        migrations.AddField(
            model_name="rating",
            name="plugin_skill",
            field=models.CharField(blank=True, db_default="", default="", max_length=255),
        ),
        migrations.AddField(
            model_name="runninguse",
            name="plugin_skill",
            field=models.CharField(blank=True, db_default="", default="", max_length=255),
        ),
        migrations.AddField(
            model_name="suggestiontotal",
            name="plugin_skill",
            field=models.CharField(blank=True, db_default="", default="", max_length=255),
        ),
        migrations.AddField(
            model_name="use",
            name="plugin_skill",
            field=models.CharField(blank=True, db_default="", default="", max_length=255),
        ),
        migrations.AddConstraint(
            model_name="dailyrating",
            constraint=models.UniqueConstraint(
                fields=("skill", "version", "day", "user_id", "agent", "by_person", "stars", "plugin_skill"),
                name="daily_rating_once",
            ),
        ),
        migrations.AddConstraint(
            model_name="dailyuse",
            constraint=models.UniqueConstraint(
                fields=("skill", "day", "version", "plugin_skill"), name="daily_use_once"
            ),
        ),
        migrations.AddConstraint(
            model_name="detaileduse",
            constraint=models.UniqueConstraint(
                fields=("skill", "day", "version", "agent", "user_id", "plugin_skill"), name="detailed_use_once"
            ),
        ),
        migrations.AddConstraint(
            model_name="runninguse",
            constraint=models.UniqueConstraint(fields=("agent", "skill", "plugin_skill"), name="running_use_once"),
        ),
        migrations.AddConstraint(
            model_name="suggestiontotal",
            constraint=models.UniqueConstraint(
                fields=("skill", "version", "plugin_skill"), name="suggestion_total_once"
            ),
        ),
    ]
