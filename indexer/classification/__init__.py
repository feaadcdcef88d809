"""Training, storing and applying classifiers."""
