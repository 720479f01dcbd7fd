"""A `Problem`: parameters and their constraints, families, latent structures, and one pass over the data."""
