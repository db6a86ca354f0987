CREATE TABLE order_order (
  id uuid PRIMARY KEY DEFAULT gen_random_uuid(), number int, status varchar(32),
  origin varchar(32), created_at timestamptz DEFAULT now());
INSERT INTO order_order (number, status, origin) VALUES
  (1, 'fulfilled', 'checkout'), (2, 'partially fulfilled', 'checkout'), (3, 'unfulfilled', 'draft'),
  (4, 'draft', 'draft'), (5, 'canceled', 'checkout'), (6, 'expired', 'checkout'),
  (7, 'fulfilled', 'reissue');

CREATE TABLE order_orderline (
  id uuid PRIMARY KEY DEFAULT gen_random_uuid(), order_id uuid REFERENCES order_order,
  variant_id int, product_sku varchar(255), product_name varchar(386), variant_name varchar(255),
  quantity int, is_gift boolean);
INSERT INTO order_orderline
  (order_id, variant_id, product_sku, product_name, variant_name, quantity, is_gift)
SELECT id, variant, sku, name, '', 1, gift FROM order_order JOIN (VALUES
  (1, 11, 'CAP', 'Cap', false), (1, NULL, 'MUG', 'Mug', false), (1, 13, NULL, 'Tea', true),
  (2, 11, 'CAP', 'Cap', false), (2, NULL, 'MUG', 'Mug', false), (2, 13, NULL, 'Tea', false),
  (3, 11, 'CAP', 'Cap', false),
  (4, 11, 'CAP', 'Cap', false), (5, 11, 'CAP', 'Cap', false), (6, 11, 'CAP', 'Cap', false),
  (7, 11, 'CAP', 'Cap', false)
) AS line (number, variant, sku, name, gift) USING (number);
