"""CSV, TSV and Excel files as people save them, and the files that the command line writes."""
