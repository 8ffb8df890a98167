"""Runs one contender on one dataset and takes its figures."""
