"""From an estimate to error bars and a verdict."""
