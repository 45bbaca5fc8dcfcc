from autoflow.components.preprocessing.impute import FillCategories, FillFromNeighbours, FillNumbers

__all__ = ["FillCategories", "FillFromNeighbours", "FillNumbers"]
