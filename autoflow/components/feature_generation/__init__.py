"""Steps that make new features from several columns."""
