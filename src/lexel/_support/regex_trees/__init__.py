"""Patterns in Oniguruma's syntax, read without Oniguruma, which not every platform has.

`syntax` reads a pattern into a tree, with characters from `sets`. The compiler makes automata of
the trees, and `python_re` runs them for the little that Python has to match.
"""
