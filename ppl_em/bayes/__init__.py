"""The Bayesian side: PyMC's MAP, the posterior's modes, NUTS on the fused pass, and relabelling."""
