"""Saved conversations. Users keep these databases, so every change here needs a migration."""

import uuid

from django.db import models


class Mode(models.TextChoices):
    AUTO = "auto", "Auto"
    ON = "on", "Think"
    OFF = "off", "No think"


class Status(models.TextChoices):
    WAITING = "waiting"  # only in old databases, where it means the same as the next
    UNFINISHED = "unfinished"  # set while it is written, so it stays if the server crashes
    DONE = "done"
    STOPPED = "stopped"
    LENGTH = "length"
    FAILED = "failed"


class Conversation(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    title = models.CharField(max_length=80)
    mode = models.CharField(max_length=16, choices=Mode, default=Mode.AUTO)
    updated = models.DateTimeField(auto_now=True)

    class Meta:
        ordering = ("-updated",)


class Exchange(models.Model):
    """What the user said, and the reply to it."""

    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="exchanges")
    question = models.TextField()
    question_tokens = models.PositiveIntegerField()
    status = models.CharField(max_length=16, choices=Status, default=Status.WAITING)
    reasoning = models.TextField(default="")
    answer = models.TextField(default="")
    error = models.TextField(default="")
    prompt_tokens = models.PositiveIntegerField(default=0)
    reply_tokens = models.PositiveIntegerField(default=0)  # the reasoning's included
    reasoning_tokens = models.PositiveIntegerField(default=0)
    dropped_tokens = models.PositiveIntegerField(default=0)
    seen_from = models.PositiveBigIntegerField(default=0)  # the first exchange that the model saw
    saw_only_end = models.BooleanField(default=False)  # of that exchange's answer
    suggestions = models.JSONField(default=list)

    class Meta:
        ordering = ("id",)
