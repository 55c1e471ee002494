CREATE TABLE orders (id integer PRIMARY KEY, total_cents integer NOT NULL);
-- rollback: DROP TABLE orders;
