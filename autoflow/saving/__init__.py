"""Writes and reads models, stores and pickles as data. docs/format.md specifies the format.

Writing (`encoding`, `pickles`) knows no component, so every layer may use it. Reading (`decoding`,
`codec`, `model_file`) stands above the catalogue.
"""
