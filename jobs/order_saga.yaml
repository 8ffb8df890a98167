# An order saga: reserve stock, charge the payment, and release the stock again if that fails.
# A message's id, the saga's step and the reply in the outbox are one transaction. Make the tables with order_saga.sql.
#
#   lastword run jobs/order_saga.yaml
pipeline:
  name: order-saga
source:
  type: kafka
  bootstrap-servers: ${KAFKA_SERVERS}
  topic-pattern: saga\.(orders|stock|payment)
sink:
  type: mysql
  hostname: ${MYSQL_HOST}
  port: ${MYSQL_PORT}
  username: ${MYSQL_USER}
  password: ${MYSQL_PASSWORD}
  database: ${MYSQL_DATABASE}
route:
  # {"order_id": 7, "total": 19.90}. An order is placed once, so its number is the message's id.
  - source-topic: saga\.orders
    mode: events
    message-id: field:order_id
    apply: |
      INSERT INTO sagas (order_id, state, total) VALUES (:order_id, 'reserving', :total);

      INSERT INTO outbox (aggregatetype, aggregateid, type, payload)
      VALUES ('stock', :order_id, 'ReserveStock', JSON_OBJECT('order_id', :order_id));

  # {"order_id": 7, "type": "StockReserved"}. The id stops a repeated message. The state check stops a service that
  # answers twice under two ids: it finds no step, @next stays NULL, and nothing is written.
  - source-topic: saga\.(stock|payment)
    mode: events
    message-id: header:id
    apply: |
      SELECT state, total INTO @state, @total FROM sagas WHERE order_id = :order_id FOR UPDATE;

      SELECT next_state, recipient, reply INTO @next, @recipient, @reply
      FROM saga_steps WHERE state = @state AND type = :type;

      UPDATE sagas SET state = @next WHERE order_id = :order_id AND @next IS NOT NULL;

      INSERT INTO outbox (aggregatetype, aggregateid, type, payload)
      SELECT @recipient, :order_id, @reply, JSON_OBJECT('order_id', :order_id, 'total', CAST(@total AS CHAR))
      FROM DUAL WHERE @next IS NOT NULL;
