CREATE TABLE product (id BIGINT PRIMARY KEY, name VARCHAR(200) NOT NULL);
CREATE TABLE account (user_id VARCHAR(100) PRIMARY KEY);

INSERT INTO product VALUES (1, 'anvil'), (2, 'bellows'), (3, 'tongs');
