"""From a `pm.Model` to a `Problem`, and to the marginal model. No other code looks inside PyTensor graphs."""
