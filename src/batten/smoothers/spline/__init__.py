"""The cubic smoothing spline.

`model` is the call and its result. `basis` places the knots, `problem` solves for one `lam` by the
rotations of `givens`, and `smoothness` chooses `lam`. `saved` is the result without its rows.
"""
