"""Matching of two photographs of one scene, which parallax keeps from fitting a homography."""
