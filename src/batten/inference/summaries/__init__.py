"""What did the fit find? The summary, the tests of its smooths and its variance components."""
