"""Event topics: each message's effect happens once, because its id is stored in the same transaction."""
