"""Generated Debezium topics, and the tables that they should lead to."""
