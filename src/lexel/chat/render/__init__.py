"""From messages to ids and masks.

`preparing` makes two copies of the messages, `template_runs` runs the template on each, and
`prompt` encodes the text. `notes` explains how text is followed through the template, and
`extending` how a growing conversation reuses its ids.
"""
