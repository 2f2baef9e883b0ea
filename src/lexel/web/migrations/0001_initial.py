import uuid

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    operations = [
        migrations.CreateModel(
            name="Conversation",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("title", models.CharField(max_length=80)),
                (
                    "mode",
                    models.CharField(
                        choices=[("auto", "Auto"), ("on", "Think"), ("off", "No think")],
                        default="auto",
                        max_length=16,
                    ),
                ),
                ("updated", models.DateTimeField(auto_now=True)),
            ],
            options={
                "ordering": ("-updated",),
            },
        ),
        migrations.CreateModel(
            name="Exchange",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("question", models.TextField()),
                ("question_tokens", models.PositiveIntegerField()),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("unfinished", "Unfinished"),
                            ("done", "Done"),
                            ("stopped", "Stopped"),
                            ("length", "Length"),
                            ("failed", "Failed"),
                        ],
                        default="waiting",
                        max_length=16,
                    ),
                ),
                ("reasoning", models.TextField(default="")),
                ("answer", models.TextField(default="")),
                ("error", models.TextField(default="")),
                ("prompt_tokens", models.PositiveIntegerField(default=0)),
                ("reply_tokens", models.PositiveIntegerField(default=0)),
                ("reasoning_tokens", models.PositiveIntegerField(default=0)),
                ("dropped_tokens", models.PositiveIntegerField(default=0)),
                ("suggestions", models.JSONField(default=list)),
                (
                    "conversation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="exchanges",
                        to="web.conversation",
                    ),
                ),
            ],
            options={
                "ordering": ("id",),
            },
        ),
    ]
