"""A live chain from PostgreSQL to MySQL, the faults that break it, and the judge of what is left."""
