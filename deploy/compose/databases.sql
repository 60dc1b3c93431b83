-- psql runs this once, when the volume is new: a database for the state, and a made-up shop.
\getenv password LOUVER_PASSWORD
CREATE ROLE louver_state LOGIN PASSWORD :'password';
CREATE ROLE louver_reader LOGIN PASSWORD :'password';
CREATE DATABASE louver_state OWNER louver_state;
REVOKE CONNECT ON DATABASE louver_state FROM PUBLIC;
CREATE DATABASE shop;

\connect shop
CREATE TABLE customers AS
SELECT n AS id, 'Customer ' || n AS name, 'customer' || n || '@example.org' AS email,
       (ARRAY['DE', 'FR', 'US'])[1 + n % 3] AS country
FROM generate_series(1, 10000) n;
ALTER TABLE customers ADD PRIMARY KEY (id);
GRANT SELECT ON customers TO louver_reader;
