"""Latent structures: log evidence in; log likelihood, state weights and expected statistics out."""
