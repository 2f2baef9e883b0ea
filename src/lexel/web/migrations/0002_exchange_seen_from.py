from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("web", "0001_initial")]

    operations = [
        migrations.AddField(
            model_name="exchange",
            name="seen_from",
            field=models.PositiveBigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="exchange",
            name="saw_only_end",
            field=models.BooleanField(default=False),
        ),
    ]
