"""Tables that are read again on every pass: Parquet files, Polars queries and Dask frames."""
