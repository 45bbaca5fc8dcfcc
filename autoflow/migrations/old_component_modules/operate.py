from autoflow.components.preprocessing.operate import Drop, KeepGoing, SplitByKind, SplitByLevels
from autoflow.components.preprocessing.operate import SplitByMissing as SplitByGaps

__all__ = ["Drop", "KeepGoing", "SplitByGaps", "SplitByKind", "SplitByLevels"]
