"""The pages and the HTTP API of `lexel serve`. The API's routes are public; no module is."""

__all__: list[str] = []
