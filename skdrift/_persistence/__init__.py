"""Saved models: the plain form that they are kept in, and the reader of older ones.

``names`` lists the private classes that a file may hold; ``plain`` and ``modules`` turn
them into builtins and arrays, and back. ``reader`` opens a file, and the ``format_1``
modules, which alone know the old names, bring it up to date.
"""
