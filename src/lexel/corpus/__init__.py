"""From a corpus to training shards."""
