"""From a request and its data to a design: frozen calls, levels, knots and centring, and a sample of rows."""
