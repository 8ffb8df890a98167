"""What a change is, and which of two is newer. Pure: nothing here knows Kafka, Flink or MySQL."""
