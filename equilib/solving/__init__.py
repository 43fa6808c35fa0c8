"""One solve from end to end: search, estimate, infer, judge, and report."""

from equilib.solving.driver import checked_model, solve

__all__ = ["checked_model", "solve"]
