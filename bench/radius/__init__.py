"""The benchmark of radius and threshold searches."""
