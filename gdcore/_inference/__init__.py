"""What follows from a fit's covariance: intervals and tests."""
