"""Keypoint matching: from nearest-neighbor votes to verified, ranked matches."""
