from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("notifications", "0003_handover_notice"),
    ]

    operations = [
        migrations.AlterField(
            model_name="notice",
            name="kind",
            field=models.CharField(
                choices=[
                    ("review_needed", "Your review is needed"),
                    ("blocked", "A change is blocked in a collection that you own"),
                    ("commented", "Someone comments on your change, or after your comment"),
                    ("changes_requested", "A reviewer asks you for changes"),
                    ("approved", "Your change is approved"),
                    ("rejected", "Your change is rejected"),
                    ("closed", "Someone else closes your change, or an archive or a purge does"),
                    ("withdrawn", "A skill is withdrawn"),
                    ("regressed", "A new version is rated worse, where you review"),
                    ("pilot_stopped", "A pilot is stopped, of your change or where you review"),
                    ("source_failed", "A source of yours cannot be checked"),
                    ("handover", "Something has lost its only owner, if you are a site admin"),
                ],
                max_length=24,
            ),
        ),
    ]
