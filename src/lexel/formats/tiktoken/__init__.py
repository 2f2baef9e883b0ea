"""tiktoken's rank files, and the split patterns that go with them."""
