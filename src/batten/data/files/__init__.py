"""CSV, TSV and Excel files as people save them."""
