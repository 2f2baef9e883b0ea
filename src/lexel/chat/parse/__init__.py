"""From a model's ids to a message."""
