"""From a `Definition` to the tables that the kernel runs on."""
