"""The pages and the HTTP API of `lexel serve`. Its routes are public; its modules are not."""

__all__: list[str] = []
