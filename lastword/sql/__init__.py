"""Flink SQL scripts, with a converged source and a guarded sink.

Python cannot register a table factory. So `catalog` takes the tables of our two connectors from Flink's parser and
leaves stand-ins, and `planning` swaps in the streams of `source` and `sink` when a statement uses them.
"""
