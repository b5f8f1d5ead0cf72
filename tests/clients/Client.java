import java.sql.*;
import java.util.*;

/** For each URL and schema: prints what JDBC reads of the table `every` and of the catalog, and fills `every_copy`. */
public class Client {
  public static void main(String[] arguments) throws SQLException {
    for (int i = 0; i < arguments.length; i += 2) {
      try (Connection connection = DriverManager.getConnection(arguments[i])) {
        copyRows(connection);
        printCatalog(connection.getMetaData(), arguments[i + 1]);
        useTransactions(connection);
      }
      System.out.println("end");
    }
  }

  static String shown(Object value) throws SQLException {
    if (value instanceof Array array) return Arrays.deepToString((Object[]) array.getArray());
    return value instanceof byte[] bytes ? Arrays.toString(bytes) : String.valueOf(value);
  }

  static void copyRows(Connection connection) throws SQLException {
    PreparedStatement query = connection.prepareStatement("SELECT * FROM every WHERE id >= ? ORDER BY id");
    query.setInt(1, 0);
    int columns = query.getMetaData().getColumnCount();
    PreparedStatement insert = connection.prepareStatement("INSERT INTO every_copy VALUES (?" + ", ?".repeat(columns - 1) + ")");
    // From the sixth run on, the driver asks for binary values.
    for (int run = 0; run < 7; run++) {
      ResultSet rows = query.executeQuery();
      ResultSetMetaData about = rows.getMetaData();
      while (rows.next()) {
        for (int i = 1; i <= columns; i++) {
          Object value = rows.getObject(i);
          if (run % 6 == 0) System.out.println(about.getColumnName(i) + " " + about.getColumnTypeName(i) + " " + about.getScale(i) + " " + shown(value));
          if (about.getColumnTypeName(i).equals("timetz")) insert.setObject(i, rows.getObject(i, java.time.OffsetTime.class));
          else if (about.getColumnTypeName(i).matches("time|varbit")) insert.setObject(i, rows.getString(i), Types.OTHER);
          else insert.setObject(i, value);
        }
        if (run == 6) insert.addBatch();
      }
    }
    System.out.println(Arrays.toString(insert.executeBatch()));
  }

  static void print(ResultSet rows, String... columns) throws SQLException {
    while (rows.next()) {
      StringJoiner line = new StringJoiner("|");
      for (String column : columns) line.add(rows.getString(column));
      System.out.println(line);
    }
  }

  static void printCatalog(DatabaseMetaData catalog, String schema) throws SQLException {
    String[] kinds = {"TABLE", "VIEW", "MATERIALIZED VIEW"};
    print(catalog.getTables(null, schema, "%", kinds), "TABLE_NAME", "TABLE_TYPE", "REMARKS");
    print(catalog.getColumns(null, schema, "%", "%"), "TABLE_NAME", "COLUMN_NAME", "DATA_TYPE", "TYPE_NAME", "COLUMN_SIZE",
        "DECIMAL_DIGITS", "IS_NULLABLE", "ORDINAL_POSITION", "REMARKS");
    print(catalog.getPrimaryKeys(null, schema, "Line"), "COLUMN_NAME", "KEY_SEQ", "PK_NAME");
    print(catalog.getIndexInfo(null, schema, "Line", false, true), "INDEX_NAME", "NON_UNIQUE", "ORDINAL_POSITION", "COLUMN_NAME");
    print(catalog.getImportedKeys(null, schema, "Line"), "FK_NAME");
    System.out.println(catalog.getSchemas(null, schema).next() + " " + catalog.getCatalogs().next() + " " + catalog.getTypeInfo().next());
  }

  static void useTransactions(Connection connection) throws SQLException {
    connection.setAutoCommit(false);
    Statement statement = connection.createStatement();
    Savepoint savepoint = connection.setSavepoint();
    try {
      statement.executeUpdate("INSERT INTO \"Line\" (\"order\", n) VALUES (1, 1), (1, 1)");
    } catch (SQLException error) {
      System.out.println(error.getSQLState());
      connection.rollback(savepoint);
    }
    statement.setFetchSize(7);
    long sum = 0;
    for (ResultSet rows = statement.executeQuery("SELECT * FROM generate_series(1, 5000)"); rows.next(); ) sum += rows.getLong(1);
    System.out.println(sum + " " + connection.getTransactionIsolation());
    connection.commit();
  }
}
