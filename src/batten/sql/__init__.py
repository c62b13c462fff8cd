"""A fit's predictions as one SQL expression."""
