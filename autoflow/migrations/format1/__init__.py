"""Converts format 1, which was pickles of private classes, into today's objects.

`old` reads a pickle into inert objects, and `converting` turns those into today's. Most other
modules hold the converters of one family of classes.
"""
