"""From a request and its data to a fit, and what follows directly from one: predictions and residuals."""
