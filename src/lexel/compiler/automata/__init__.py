"""Compiling a pattern into the automaton that the kernel runs. docs/architecture.md explains it.

From the pattern's tree (`_support/regex_trees`), `backtracker` says what a backtracking engine
would do at each place, and `passes` tabulates that for a backward and a forward pass over the text.
`automaton` holds the tables, and joins those of two patterns.
"""
