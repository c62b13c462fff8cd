"""The factor for several large grouping factors, or for a neighbourhood: its cost follows the fill."""
