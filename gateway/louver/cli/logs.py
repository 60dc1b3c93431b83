from louver.logs import log_for_libraries as start_logging

__all__ = ["start_logging"]
