-- Tables as an application would have them, in SQL that MySQL and MariaDB both take.
CREATE DATABASE shop CHARACTER SET utf8mb4 COLLATE utf8mb4_general_ci;
USE shop;
SET time_zone = '+00:00';

CREATE TABLE makers (
  id INT UNSIGNED NOT NULL AUTO_INCREMENT PRIMARY KEY,
  name VARCHAR(40) NOT NULL COMMENT 'the maker''s own spelling',
  country CHAR(2) CHARACTER SET latin1 DEFAULT 'SE',
  UNIQUE KEY name (name)
) COMMENT 'who makes things';
INSERT INTO makers (name) VALUES ('Åkesson'), ('O''Brien \\ Sons'), ('東京 😀');

CREATE TABLE products (
  id BIGINT NOT NULL AUTO_INCREMENT,
  maker INT UNSIGNED,
  title VARCHAR(100) COLLATE utf8mb4_unicode_ci NOT NULL DEFAULT '',
  price DECIMAL(10,2) NOT NULL DEFAULT 0.00,
  weight DOUBLE,
  rating FLOAT,
  active BOOL NOT NULL DEFAULT TRUE,
  size ENUM('small','large','it''s big') DEFAULT 'small',
  notes TEXT,
  photo BLOB,
  code BINARY(4),
  details JSON,
  released DATE,
  vintage YEAR,
  takes TIME(3),
  created DATETIME(6),
  changed TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP,
  PRIMARY KEY (id),
  KEY by_title (title(10), price),
  CONSTRAINT made_by FOREIGN KEY (maker) REFERENCES makers (id) ON DELETE CASCADE
) AUTO_INCREMENT = 100;
SET foreign_key_checks = 0;
INSERT INTO products VALUES
  (1, 1, 'Café table', 199.90, 12.5, 4.5, TRUE, 'large', 'one\ntwo\t"three"; -- four /* five */', x'00FF275C0A1A80', x'01',
   '{"a": [1, "x\\"y"]}', '2024-02-29', 2024, '-01:02:03.450', '2024-01-02 03:04:05.678901', '2024-06-01 12:00:00'),
  (2, NULL, '', -0.01, -1.5e-7, NULL, FALSE, 'it''s big', '', '', NULL,
   NULL, NULL, NULL, NULL, NULL, '1970-01-01 00:00:01'),
  (9007199254740993, 3, 'NULL', 99999999.99, 1e300, 0, TRUE, NULL, NULL, NULL, 'abcd',
   'null', '9999-12-31', 1901, '838:59:59', '1000-01-01', '2038-01-19 03:14:07');

CREATE TABLE stock (
  store VARCHAR(10) COLLATE utf8mb4_bin NOT NULL,
  product BIGINT NOT NULL,
  quantity SMALLINT NOT NULL,
  PRIMARY KEY (store, product)
);
INSERT INTO stock VALUES ('north', 1, 3), ('North', 1, -4), ('south', 2, 0);

CREATE TABLE `odd ``name` (`select` VARCHAR(10), n TINYINT UNSIGNED) CHARACTER SET latin1;
INSERT INTO `odd ``name` VALUES ('é€', 255), ('é€', 255), (NULL, NULL);

CREATE TABLE nothing (id INT PRIMARY KEY);
