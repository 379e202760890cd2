from superagent.connectors.testing.clock import SkippingClock

__all__ = ["SkippingClock"]
