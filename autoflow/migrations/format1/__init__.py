"""Format 1, which was pickles of private classes. Nothing outside this folder knows of them.

`old` reads a pickle into inert objects, `converting` turns those into today's, and each other
module has the converters of one family.
"""
