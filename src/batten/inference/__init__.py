"""Summaries, tests, selection, effects and diagnostics. Everything here gives tables."""
