"""What one request may ask of the server. docs/server.md states each of these."""

MAX_BODY_BYTES = 4 << 20
MAX_AUDIO_BYTES = 25 << 20
MAX_DECODED_BYTES = 16 << 20
MAX_MESSAGES = 4096
MAX_TOOLS = 128
MAX_SPEECH_CHARACTERS = 4096
MAX_WAITING = 16  # requests queued behind the one that is running
MAX_SHOWN_TOKENS = 5000  # the playground counts every token, but draws only these
MAX_CHOICES = 16  # of one request, over all its prompts
