import java.sql.*;

/** Reads results in parts through JDBC. Arguments: the port and root's password. */
public class Fetch {
  static final int ROWS = 20_000;

  static void check(boolean holds) {
    if (!holds) throw new AssertionError("wrong answer");
  }

  static ResultSet upTo(Connection db, int last) throws SQLException {
    PreparedStatement select = db.prepareStatement("SELECT id, c FROM t WHERE id <= ?");
    select.setFetchSize(100);
    select.setInt(1, last);
    return select.executeQuery();
  }

  static void work(Connection db) throws SQLException {
    ResultSet rows = upTo(db, ROWS);
    for (int id = 1; id <= ROWS; id++) {
      check(rows.next() && rows.getInt(1) == id && Integer.parseInt(rows.getString(2)) == id);
      if (id % 5000 == 0) check(!upTo(db, 0).next());
    }
    check(!rows.next());
    upTo(db, ROWS).close();

    String value = "0123456789".repeat(1_700_000);
    ResultSet echo = db.createStatement().executeQuery("SELECT '" + value + "' AS v");
    check(echo.next() && echo.getString(1).equals(value));
  }

  public static void main(String[] arguments) throws SQLException {
    for (String option : new String[] {"useCompression=false", "useCompression=true"}) {
      String url = "jdbc:mariadb://127.0.0.1:" + arguments[0] + "/app?useCursorFetch=true&useServerPrepStmts=true&" + option;
      try (Connection db = DriverManager.getConnection(url, "root", arguments[1])) {
        work(db);
      }
      System.out.println(option);
    }
  }
}
