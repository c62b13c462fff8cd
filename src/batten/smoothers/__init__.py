"""Scatterplot smoothers, and additive models made of them.

`loess`, `lowess`, `ksmooth`, `spline` and `backfitting` are the methods, and `local` is the local regression
that loess, lowess and backfitting share. Each smoother reads a `sample` and is a `base.Smoother`.
"""
