"""Making one reply: its prompt, the loop over its tokens, sampling and stopping."""
