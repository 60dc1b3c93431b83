"""Personal data in text: patterns with checksums, and a model for names and places."""

from louver.detection.detector import DEFAULT_MODEL, NO_MODEL, Detector
from louver.detection.spans import Span

__all__ = ["DEFAULT_MODEL", "NO_MODEL", "Detector", "Span"]
