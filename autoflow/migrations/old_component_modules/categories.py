from autoflow.components.encoders.categories import (
    CountEncoder,
    LabelEncoder,
    NativeEncoder,
    OneHotEncoder,
    RareEncoder,
)

__all__ = ["CountEncoder", "LabelEncoder", "NativeEncoder", "OneHotEncoder", "RareEncoder"]
