"""What a run of training or adapting has: a recipe, and a journal to resume by."""
