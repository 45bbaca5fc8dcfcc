from autoflow.components.preprocessing.numeric import PrincipalComponents, SelectFeatures, Splines

__all__ = ["PrincipalComponents", "SelectFeatures", "Splines"]
