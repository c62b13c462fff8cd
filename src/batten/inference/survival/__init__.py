"""Results of survival models: curves, concordance, residuals and the test of proportional hazards."""
