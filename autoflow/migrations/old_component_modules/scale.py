from autoflow.components.preprocessing.scale import (
    MinMaxScaler,
    PowerScaler,
    QuantileScaler,
    RobustScaler,
    StandardScaler,
)

__all__ = ["MinMaxScaler", "PowerScaler", "QuantileScaler", "RobustScaler", "StandardScaler"]
