"""The libraries that run a model's weights."""
