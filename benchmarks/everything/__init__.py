"""Every public call, and shapes of data that the main benchmark leaves out, at two sizes beside R."""
