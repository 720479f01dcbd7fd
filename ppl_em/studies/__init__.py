"""Many fits at once: simulation, studies of methods, and the choice of a model."""
