"""Old pickles name this module. `autoflow.migrations.old_names` lists what they look for."""

from autoflow.migrations.plain_pickles import lookup_in

__getattr__ = lookup_in(__name__)
