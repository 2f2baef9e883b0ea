"""From messages to ids and masks.

`renderer` has the messages prepared, runs the template on them twice (`template_runs`), and
`prompt` encodes the text. `notes` explains how text is followed through the template.
"""
