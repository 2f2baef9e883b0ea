"""Compiling a pattern into the automaton that the kernel runs. docs/architecture.md explains it.

`syntax` reads the pattern into a tree, `backtracker` says what a backtracking engine would do at
each of its places, and `passes` tabulates that for a backward and a forward pass over the text.
`automaton` holds the tables, and joins those of two patterns.
"""
