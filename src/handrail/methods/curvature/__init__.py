"""Curvature of the log posterior, and the Gaussians made from it."""
