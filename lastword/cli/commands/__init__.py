"""One module for each command. Its `register(app)` adds the command."""
