"""EM: the M step, its acceleration and stopping rule, and the search over starts."""
