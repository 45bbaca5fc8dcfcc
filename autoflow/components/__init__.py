"""The catalogue of steps and learners, with a folder for each family."""

from pathlib import Path

# Plain pickles of earlier releases name modules that stood directly in this package.
__path__.append(str(Path(__file__).parent.with_name("migrations") / "old_modules/components"))
