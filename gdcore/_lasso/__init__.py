"""Least squares with an L1 penalty and bounds."""
