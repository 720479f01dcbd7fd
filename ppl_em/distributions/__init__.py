"""The two distributions that PyMC lacks for writing latent splits and latent chains."""
