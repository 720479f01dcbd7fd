"""How sure an optimum is: information, identifiability and goodness of fit."""
