"""The benchmark: lastword beside the Java sinks, on the same Kafka bytes and the same MySQL."""
