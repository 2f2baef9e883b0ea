"""Reading finished shards, as a trainer does."""
