"""The decision rules of the Bayesian voting paper."""
