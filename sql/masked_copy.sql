-- A filtered and masked copy. An order that is returned leaves the table, and no late repeat brings it back.
-- fingerprint() needs a secret in LASTWORD_FINGERPRINT_KEY.

CREATE TEMPORARY FUNCTION fingerprint AS 'udfs.masking.fingerprint' LANGUAGE PYTHON;
CREATE TEMPORARY FUNCTION mask_all_but_last AS 'udfs.masking.mask_all_but_last' LANGUAGE PYTHON;

CREATE TABLE sales (
  id BIGINT,
  customer_id INT,
  status STRING,
  total DECIMAL(12, 2),
  shipping STRING,
  deliver_on DATE,
  updated_at TIMESTAMP_LTZ(6),
  PRIMARY KEY (id) NOT ENFORCED
) WITH (
  'connector' = 'lastword-changelog',
  'topic' = '${TOPIC_PREFIX}.orders',
  'properties.bootstrap.servers' = '${KAFKA}'
);

CREATE TABLE kept_orders (
  order_id BIGINT,
  customer STRING,
  zip STRING,
  total DECIMAL(12, 2),
  deliver_on DATE,
  updated_at TIMESTAMP_LTZ(6),
  PRIMARY KEY (order_id) NOT ENFORCED
) WITH (
  'connector' = 'lastword-mysql',
  'hostname' = '${MYSQL_HOST}',
  'port' = '${MYSQL_PORT}',
  'username' = '${MYSQL_USER}',
  'password' = '${MYSQL_PASSWORD}',
  'database' = '${MYSQL_DATABASE}',
  'table-name' = 'kept_orders'
);

INSERT INTO kept_orders
SELECT
  id,
  fingerprint(CAST(customer_id AS STRING)),
  mask_all_but_last(JSON_VALUE(shipping, '$.zip'), 2),
  total,
  deliver_on,
  updated_at
FROM sales
WHERE status <> 'returned';
