"""The demo and the sandbox: a real Debezium capture of one busy PostgreSQL table, on local servers."""
