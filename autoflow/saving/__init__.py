"""Models and stores as data. docs/format.md specifies what is written here."""
