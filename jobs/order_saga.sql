-- The tables of order_saga.yaml. Run this in its database first.

CREATE TABLE sagas (
  order_id BIGINT PRIMARY KEY,
  state VARCHAR(20) NOT NULL,
  total DECIMAL(12, 2) NOT NULL
);

-- In `state`, a message of `type` leads to `next_state`, and `reply` goes to the service named by `recipient`.
CREATE TABLE saga_steps (
  state VARCHAR(20),
  type VARCHAR(40),
  next_state VARCHAR(20) NOT NULL,
  recipient VARCHAR(40) NOT NULL,
  reply VARCHAR(40) NOT NULL,
  PRIMARY KEY (state, type)
);

INSERT INTO saga_steps VALUES
  ('reserving', 'StockReserved',   'charging',  'payment', 'ChargePayment'),
  ('reserving', 'OutOfStock',      'rejected',  'order',   'OrderRejected'),
  ('charging',  'PaymentCharged',  'confirmed', 'order',   'OrderConfirmed'),
  ('charging',  'PaymentDeclined', 'releasing', 'stock',   'ReleaseStock'),
  ('releasing', 'StockReleased',   'rejected',  'order',   'OrderRejected');

-- The columns that Debezium's outbox router expects.
CREATE TABLE outbox (
  id BIGINT AUTO_INCREMENT PRIMARY KEY,
  aggregatetype VARCHAR(255) NOT NULL,
  aggregateid VARCHAR(255) NOT NULL,
  type VARCHAR(255) NOT NULL,
  payload JSON NOT NULL
);
