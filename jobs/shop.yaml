# Every table of the `shop` database in docker-compose.yml, copied into MySQL.
pipeline:
  name: shop
source:
  type: kafka
  bootstrap-servers: ${KAFKA_SERVERS}
  topic-pattern: shop\.public\..*
sink:
  type: mysql
  hostname: ${MYSQL_HOST}
  port: ${MYSQL_PORT}
  username: sync
  password: ${MYSQL_PASSWORD}
  database: replica
