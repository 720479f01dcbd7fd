"""Ready-made models. Each file defines `model(data, *, <options>)` and `example()`, and can be copied as it is."""
