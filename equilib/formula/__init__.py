"""Turns the text of a formula into an expression graph. No user's text is ever run."""
