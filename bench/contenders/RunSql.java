import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.flink.configuration.GlobalConfiguration;
import org.apache.flink.table.api.TableEnvironment;

/** Runs a SQL file on embedded Flink. In Java, so that the peer does not pay for starting Python. */
public class RunSql {
    public static void main(String[] arguments) throws Exception {
        TableEnvironment environment = TableEnvironment.create(GlobalConfiguration.loadConfiguration("."));
        for (String statement : Files.readString(Path.of(arguments[0])).split(";")) {
            environment.executeSql(statement).await();
        }
        System.exit(0);
    }
}
