from autoflow.components.time.dates import DatetimeEncoder

__all__ = ["DatetimeEncoder"]
