import java.sql.*;
import java.util.*;

/** Prints what the JDBC driver learns of the database at the URL that it is given. */
public class Tour {
    static void print(String title, ResultSet rows, String... columns) throws SQLException {
        while (rows.next()) {
            List<String> cells = new ArrayList<>();
            for (String column : columns) cells.add(rows.getString(column));
            for (int i = 1; columns.length == 0 && i <= rows.getMetaData().getColumnCount(); i++) cells.add(rows.getString(i));
            System.out.println(title + " " + cells);
        }
    }

    public static void main(String[] arguments) throws SQLException {
        TimeZone.setDefault(TimeZone.getTimeZone("Europe/Berlin"));
        try (Connection connection = DriverManager.getConnection(arguments[0], arguments[1], arguments[2])) {
            DatabaseMetaData about = connection.getMetaData();
            System.out.println("session " + List.of(connection.isValid(9), connection.getSchema(),
                connection.getTransactionIsolation(), about.getDefaultTransactionIsolation(),
                about.getMaxColumnNameLength(), about.getSQLKeywords().contains("ilike"), about.getCatalogs().next()));
            print("schema", about.getSchemas());
            print("table", about.getTables(null, null, "%", new String[] {"TABLE", "VIEW", "PARTITIONED TABLE"}));
            print("column", about.getColumns(null, "public", "%", "%"));
            for (String table : List.of("people", "orders", "doctors")) {
                print("key", about.getPrimaryKeys(null, "public", table));
                print("imported", about.getImportedKeys(null, "public", table));
                print("exported", about.getExportedKeys(null, "public", table));
                print("row", about.getBestRowIdentifier(null, "public", table, 0, true));
                print("index", about.getIndexInfo(null, "public", table, false, true),
                    "INDEX_NAME", "NON_UNIQUE", "ORDINAL_POSITION", "COLUMN_NAME", "ASC_OR_DESC");
                print("privilege", about.getColumnPrivileges(null, "public", table, "id"), "COLUMN_NAME");
            }
            print("function", about.getFunctions(null, "public", "%"));
            print("procedure", about.getProcedures(null, "public", "%"));
            print("own type", about.getUDTs(null, "sales", "%", new int[] {Types.DISTINCT}));
            for (ResultSet types = about.getTypeInfo(); types.next(); )
                if (types.getString(1).matches("_?(int4|uuid|mood)")) System.out.println("type " + types.getString(1) + types.getInt(2));

            // After five runs the driver names the statement and turns to binary.
            PreparedStatement thing = connection.prepareStatement("select * from things where id = ? and things.at < ?");
            for (int run = 0; run < 7; run++) {
                thing.setInt(1, 1);
                thing.setTimestamp(2, Timestamp.valueOf("2030-01-01 00:00:00"));
                ResultSet row = thing.executeQuery();
                row.next();
                for (int i = 1; i <= row.getMetaData().getColumnCount(); i++) {
                    Object value = row.getObject(i);
                    System.out.println("value " + row.getMetaData().getColumnTypeName(i) + " " + Arrays.deepToString(
                        new Object[] {value instanceof Array array ? array.getArray() : value}));
                }
            }

            connection.setAutoCommit(false);
            connection.setReadOnly(true);
            Statement statement = connection.createStatement();
            statement.setFetchSize(7);
            Savepoint savepoint = connection.setSavepoint();
            try {
                statement.executeQuery("select ssn from people");
            } catch (SQLException refused) {
                System.out.println("refused " + refused.getSQLState());
                connection.rollback(savepoint);
            }
            print("order", statement.executeQuery("select * from orders order by id"));
            connection.commit();
        }
    }
}
