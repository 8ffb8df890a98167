"""Python functions for Flink SQL. They import nothing of lastword, so this folder can be copied by itself."""
