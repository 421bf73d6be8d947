import java.math.BigDecimal;
import java.sql.*;
import java.util.Arrays;

/** Prints what MariaDB's JDBC driver sees. Arguments: the port and root's password. */
public class JdbcDriver {
  static void show(ResultSet rows) throws SQLException {
    while (rows.next()) {
      for (int column = 1; column <= rows.getMetaData().getColumnCount(); column++) {
        String value = Arrays.deepToString(new Object[] {rows.getObject(column)});
        System.out.print(rows.getMetaData().getColumnLabel(column) + value);
      }
      System.out.println();
    }
  }

  static void work(Connection db) throws SQLException {
    Statement plain = db.createStatement();
    plain.execute("SET time_zone = '+00:00'");
    System.out.println(db.isValid(5) + " " + db.getTransactionIsolation() + " " + db.getCatalog());
    String columns = "id, maker, title, price, weight, rating, active, size, notes, photo, code, released, created, changed";
    show(db.prepareStatement("SELECT " + columns + " FROM products ORDER BY id").executeQuery());

    PreparedStatement byId = db.prepareStatement("SELECT title FROM products WHERE id = ?");
    for (Object key : new Object[] {1, 2L, (short) 1, 1.0, 1.5f, "1", new BigDecimal("2.0")}) {
      byId.setObject(1, key);
      show(byId.executeQuery());
    }

    plain.execute("DROP TABLE IF EXISTS texts");
    plain.execute("CREATE TABLE texts (a TINYTEXT, b TEXT, c MEDIUMTEXT) CHARSET utf8mb4");
    ResultSetMetaData texts = plain.executeQuery("SELECT * FROM texts").getMetaData();
    for (int column = 1; column <= 3; column++) {
      System.out.println(texts.getColumnTypeName(column) + " " + texts.getPrecision(column));
    }

    plain.execute("DROP TABLE IF EXISTS visits");
    plain.execute("CREATE TABLE visits (id INT AUTO_INCREMENT PRIMARY KEY, page VARCHAR(20) UNIQUE, seen DATETIME(3))");
    db.setAutoCommit(false);
    PreparedStatement add = db.prepareStatement("INSERT INTO visits (page, seen) VALUES (?, ?)", Statement.RETURN_GENERATED_KEYS);
    for (String page : new String[] {"a'b", "c\\d", null}) {
      add.setString(1, page);
      add.setTimestamp(2, Timestamp.valueOf("2024-01-02 03:04:05.678"));
      add.addBatch();
    }
    System.out.println(Arrays.toString(add.executeBatch()));
    show(add.getGeneratedKeys());
    Savepoint kept = db.setSavepoint();
    System.out.println(plain.executeUpdate("DELETE FROM visits"));
    db.rollback(kept);
    db.commit();
    try {
      plain.execute("INSERT INTO visits (page) VALUES ('A''B')");
    } catch (SQLIntegrityConstraintViolationException error) {
      System.out.println(error.getErrorCode());
    }
    show(plain.executeQuery("SELECT * FROM visits ORDER BY id"));
  }

  public static void main(String[] arguments) throws SQLException {
    for (boolean prepared : new boolean[] {false, true}) {
      String url = "jdbc:mariadb://127.0.0.1:" + arguments[0] + "/shop?useServerPrepStmts=" + prepared;
      try (Connection db = DriverManager.getConnection(url, "root", arguments[1])) {
        work(db);
      }
    }
  }
}
