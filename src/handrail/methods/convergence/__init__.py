"""Whether inference converged."""
