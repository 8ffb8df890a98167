-- A plain copy. The guarded sink creates its table, and this runs as the same job that `lastword run` builds.

CREATE TABLE orders (
  id BIGINT,
  customer_id INT,
  status STRING,
  total DECIMAL(12, 2),
  currency STRING,
  item_count SMALLINT,
  is_gift BOOLEAN,
  shipping STRING,
  note STRING,
  deliver_on DATE,
  created_at TIMESTAMP_LTZ(6),
  updated_at TIMESTAMP_LTZ(6),
  PRIMARY KEY (id) NOT ENFORCED
) WITH (
  'connector' = 'lastword-changelog',
  'topic' = '${TOPIC_PREFIX}.orders',
  'properties.bootstrap.servers' = '${KAFKA}'
);

CREATE TABLE orders_copy WITH (
  'connector' = 'lastword-mysql',
  'hostname' = '${MYSQL_HOST}',
  'port' = '${MYSQL_PORT}',
  'username' = '${MYSQL_USER}',
  'password' = '${MYSQL_PASSWORD}',
  'database' = '${MYSQL_DATABASE}',
  'table-name' = 'orders'
) LIKE orders (EXCLUDING OPTIONS);

INSERT INTO orders_copy SELECT * FROM orders;
