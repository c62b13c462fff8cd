"""Sums over rows, and the p × p algebra that turns them into a fit. It knows nothing of formulas."""
