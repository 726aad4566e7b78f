"""Marginals from passes of truncated elimination in the variables' own states."""
