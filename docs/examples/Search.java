// Insert and search with JDBC: java -cp postgresql.jar Search.java JDBC_URL
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;

public class Search {
    public static void main(String[] args) throws SQLException {
        try (Connection connection = DriverManager.getConnection(args[0]);
             Statement statement = connection.createStatement()) {
            connection.setAutoCommit(false);
            statement.execute("CREATE TABLE photos (id int, place float8[], hash bitvec(64))");
            statement.execute("CREATE INDEX ON photos USING kann (place)");
            statement.execute("CREATE INDEX ON photos USING kann (hash)");

            try (PreparedStatement insert =
                     connection.prepareStatement("INSERT INTO photos VALUES (?, ?, ?)")) {
                for (int id = 0; id < 2500; id++) {
                    insert.setInt(1, id);
                    insert.setObject(2, new double[] {id % 50, id / 50});
                    insert.setLong(3, id * 0x9E3779B97F4A7C15L);
                    insert.addBatch();
                }
                insert.executeBatch();
            }
            connection.commit();
            connection.setAutoCommit(true);

            print(connection, "SELECT id, place <-> ? AS d FROM photos ORDER BY d LIMIT 3",
                  new double[] {7, -2});
            print(connection, "SELECT id, hash <~> ?::bitvec AS d FROM photos ORDER BY d LIMIT 3",
                  7 * 0x9E3779B97F4A7C15L ^ 0b111);
        }
    }

    static void print(Connection connection, String sql, Object query) throws SQLException {
        try (PreparedStatement search = connection.prepareStatement(sql)) {
            search.setObject(1, query);
            try (ResultSet rows = search.executeQuery()) {
                while (rows.next())
                    System.out.print(rows.getInt("id") + " at " + rows.getDouble("d") + "; ");
            }
            System.out.println();
        }
    }
}
