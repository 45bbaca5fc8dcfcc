from autoflow.components.base.component import Component, built_in, everything

__all__ = ["Component", "built_in", "everything"]
