CREATE TABLE customers (
  id int PRIMARY KEY,
  name text NOT NULL,
  updated_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE orders (
  id bigint PRIMARY KEY,
  customer_id int NOT NULL REFERENCES customers,
  total numeric(10, 2) NOT NULL,
  status varchar(20) NOT NULL DEFAULT 'new'
);

INSERT INTO customers (id, name) VALUES (1, 'First customer'), (2, 'Second customer');
INSERT INTO orders (id, customer_id, total) VALUES (1, 1, 19.90), (2, 2, 5.00);
