"""Keeps MySQL tables equal to their sources from change topics, in any order and with any repeats."""
