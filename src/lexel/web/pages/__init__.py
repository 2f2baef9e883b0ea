"""The pages that a browser shows: chat, the playground and the login form."""
