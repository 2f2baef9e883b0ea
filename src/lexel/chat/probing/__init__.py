"""Learning what a template does, by running it on a few short conversations."""
