"""Scalar expressions of the parameters: built with array operations, inspected, and run with gradients.

One compiled interpreter runs every expression, so no model waits for a compiler.
"""
