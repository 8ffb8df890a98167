-- A join of two tables. Its rows have no source version, so Flink's JDBC upsert sink writes them, into:
--   CREATE TABLE user_addresses (address_id INT PRIMARY KEY, name TEXT, email TEXT, city TEXT);

CREATE TABLE users (
  id INT,
  email STRING,
  name STRING,
  PRIMARY KEY (id) NOT ENFORCED
) WITH (
  'connector' = 'lastword-changelog',
  'topic' = '${TOPIC_PREFIX}.users',
  'properties.bootstrap.servers' = '${KAFKA}'
);

CREATE TABLE addresses (
  id INT,
  user_id INT,
  city STRING,
  PRIMARY KEY (id) NOT ENFORCED
) WITH (
  'connector' = 'lastword-changelog',
  'topic' = '${TOPIC_PREFIX}.addresses',
  'properties.bootstrap.servers' = '${KAFKA}'
);

CREATE TABLE user_addresses (
  address_id INT,
  name STRING,
  email STRING,
  city STRING,
  PRIMARY KEY (address_id) NOT ENFORCED
) WITH (
  'connector' = 'jdbc',
  'url' = 'jdbc:mysql://${MYSQL_HOST}:${MYSQL_PORT}/${MYSQL_DATABASE}?rewriteBatchedStatements=true',
  'username' = '${MYSQL_USER}',
  'password' = '${MYSQL_PASSWORD}',
  'table-name' = 'user_addresses'
);

INSERT INTO user_addresses
SELECT addresses.id, users.name, users.email, addresses.city
FROM addresses JOIN users ON addresses.user_id = users.id;
