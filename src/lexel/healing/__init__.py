"""Token healing: which ids of a text stay, whatever is written after it."""
