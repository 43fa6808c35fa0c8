"""Graphs of array operations: how formulas and plugins are differentiated, averaged and evaluated."""
