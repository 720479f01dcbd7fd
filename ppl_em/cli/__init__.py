"""The `ppl-em` command: arguments and tables in, tables and findings out."""
