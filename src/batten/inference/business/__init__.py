"""Results for a business: rating tables, lift, and actual against expected, all by exposure."""
