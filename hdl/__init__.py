"""HDL: a workflow space written as a dict. Nodes are feature groups; edges carry candidates."""

from hdl.errors import HDLError
from hdl.files import read, write
from hdl.space import Space, parse

__all__ = ["HDLError", "Space", "parse", "read", "write"]
