"""Intervals, robust errors and doses: questions about the coefficients."""
