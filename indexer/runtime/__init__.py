"""Process pools, periodic tasks and the pixel budget."""
