"""Fits and predictions on a Dask DataFrame. Nothing else imports Dask."""
