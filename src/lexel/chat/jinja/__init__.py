"""Running a chat template safely."""
