"""Local polynomial regression on arrays.

`regression` is the definition, and takes its sums over `windows` from `one_predictor` or
`several_predictors`. `interpolation` stands in for it on many rows, and `robust` reweights outliers.
"""
