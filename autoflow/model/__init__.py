"""The final model: run on new rows, exported and drawn. It knows nothing of the search."""

from pathlib import Path

# Plain pickles of format 1 name a module that stood in this package.
__path__.append(str(Path(__file__).parent.with_name("migrations") / "old_modules/model"))
