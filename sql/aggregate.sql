-- A running aggregate. Its rows have no source version, so Flink's JDBC upsert sink writes them, into:
--   CREATE TABLE customer_totals (customer_id INT PRIMARY KEY, orders BIGINT, total DECIMAL(20, 2));

CREATE TABLE order_amounts (
  id BIGINT,
  customer_id INT,
  total DECIMAL(12, 2),
  PRIMARY KEY (id) NOT ENFORCED
) WITH (
  'connector' = 'lastword-changelog',
  'topic' = '${TOPIC_PREFIX}.orders',
  'properties.bootstrap.servers' = '${KAFKA}'
);

CREATE TABLE customer_totals (
  customer_id INT,
  orders BIGINT,
  total DECIMAL(20, 2),
  PRIMARY KEY (customer_id) NOT ENFORCED
) WITH (
  'connector' = 'jdbc',
  'url' = 'jdbc:mysql://${MYSQL_HOST}:${MYSQL_PORT}/${MYSQL_DATABASE}?rewriteBatchedStatements=true',
  'username' = '${MYSQL_USER}',
  'password' = '${MYSQL_PASSWORD}',
  'table-name' = 'customer_totals',
  'sink.buffer-flush.max-rows' = '100000'
);

INSERT INTO customer_totals
SELECT customer_id, COUNT(*), SUM(total) FROM order_amounts GROUP BY customer_id;
