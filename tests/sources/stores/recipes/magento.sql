CREATE TABLE sales_order (entity_id int PRIMARY KEY, state varchar(32), created_at timestamp);
INSERT INTO sales_order VALUES
  (1, 'complete', '2024-03-01 10:00'), (2, 'processing', '2024-03-02 10:00'),
  (3, 'complete', '2024-03-03 10:00'), (4, 'canceled', '2024-03-04 10:00');

CREATE TABLE sales_order_item (
  item_id int PRIMARY KEY, order_id int NOT NULL, parent_item_id int, product_id int,
  product_type varchar(255), sku varchar(255), name varchar(255),
  qty_canceled decimal(12, 4), qty_invoiced decimal(12, 4), qty_ordered decimal(12, 4),
  qty_refunded decimal(12, 4), price decimal(12, 4),
  FOREIGN KEY (order_id) REFERENCES sales_order (entity_id));
INSERT INTO sales_order_item VALUES
  (1, 1, NULL, 11, 'configurable', 'CAP-RED', 'Cap', 0, 1, 1, 0, 9.5),
  (2, 1, 1, 14, 'simple', 'CAP-RED', 'Cap Red', 0, 1, 1, 0, 0),
  (3, 1, NULL, 12, 'simple', 'MUG', 'Mug', 0, 2, 2, 1, 6.5),
  (4, 2, NULL, 11, 'configurable', 'CAP-BLUE', 'Cap', 0, 0, 1, 0, 9.5),
  (5, 2, 4, 15, 'simple', 'CAP-BLUE', 'Cap Blue', 0, 0, 1, 0, 0),
  (6, 2, NULL, 12, 'simple', 'MUG', 'Mug', NULL, 0, 1, NULL, 6.5),
  (7, 2, NULL, 13, 'simple', 'TEA', 'Tea', 0, 0, 1, 0, 3.5),
  (8, 3, NULL, 11, 'configurable', 'CAP-RED', 'Cap', 0, 1, 1, 0, 9.5),
  (9, 3, 8, 14, 'simple', 'CAP-RED', 'Cap Red', 0, 1, 1, 0, 0),
  (10, 3, NULL, 13, 'simple', 'TEA', 'Tea', 0, 1, 1, 1, 3.5),
  (11, 4, NULL, 12, 'simple', 'MUG', 'Mug', 0, 1, 1, 0, 6.5),
  (12, 4, NULL, 13, 'simple', 'TEA', 'Tea', 1, 0, 1, 0, 3.5);
