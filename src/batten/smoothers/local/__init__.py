"""Local polynomial regression on arrays.

`regression` is the definition, and takes its sums over `windows` from `one_predictor` or
`several_predictors`. On many rows `tiles` finds the windows, and `interpolation` and `cells` stand in for
the definition. `robust` reweights outliers.
"""
