import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.apicurio.registry.resolver.ParsedSchema;
import io.apicurio.registry.resolver.SchemaLookupResult;
import io.apicurio.registry.resolver.SchemaParser;
import io.apicurio.registry.resolver.SchemaResolver;
import io.apicurio.registry.resolver.data.Record;
import io.apicurio.registry.resolver.strategy.ArtifactReference;
import io.apicurio.registry.resolver.strategy.ArtifactReferenceResolverStrategy;
import io.apicurio.registry.rest.client.RegistryClient;
import io.apicurio.registry.utils.converter.AvroConverter;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.avro.Schema;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.json.JsonConverter;

/** Writes the records on standard input again with Apicurio's Avro converter, in Confluent's wire format. */
public class ToAvro {
    static final List<String> SCHEMAS = new ArrayList<>();

    /** Numbers schemas from 1, in place of a registry. */
    public static class Numbering implements SchemaResolver<Schema, Object> {
        private SchemaParser<Schema, Object> parser;

        public void configure(Map<String, ?> settings, SchemaParser<Schema, Object> parser) { this.parser = parser; }
        public SchemaParser<Schema, Object> getSchemaParser() { return parser; }
        public void setClient(RegistryClient client) {}
        public void setArtifactResolverStrategy(ArtifactReferenceResolverStrategy<Schema, Object> strategy) {}
        public SchemaLookupResult<Schema> resolveSchemaByArtifactReference(ArtifactReference reference) { return null; }
        public void reset() {}
        public void close() {}

        public SchemaLookupResult<Schema> resolveSchema(Record<Object> record) {
            ParsedSchema<Schema> schema = parser.getSchemaFromData(record, true);
            String text = schema.getParsedSchema().toString();
            if (!SCHEMAS.contains(text)) SCHEMAS.add(text);
            int id = SCHEMAS.indexOf(text) + 1;
            return SchemaLookupResult.<Schema>builder().parsedSchema(schema).globalId(id).contentId(id).build();
        }
    }

    public static void main(String[] arguments) throws Exception {
        ObjectMapper mapper = new ObjectMapper();
        JsonConverter json = new JsonConverter();
        json.configure(Map.of("schemas.enable", "true", "replace.null.with.default", "false"), false);
        AvroConverter<Object> avro = new AvroConverter<>();
        avro.configure(
            Map.of(
                "apicurio.registry.schema-resolver", new Numbering(),
                "apicurio.registry.as-confluent", "true",
                "apicurio.registry.headers.enabled", "false"),
            false);
        JsonNode records = mapper.readTree(System.in);
        for (JsonNode record : records) {
            String topic = record.get("topic").asText();
            for (String part : List.of("key", "value")) {
                if (record.get(part).isNull()) continue;
                SchemaAndValue data = json.toConnectData(topic, record.get(part).asText().getBytes(StandardCharsets.UTF_8));
                ((ObjectNode) record).put(part, avro.fromConnectData(topic, data.schema(), data.value()));
            }
        }
        mapper.writeValue(System.out, Map.of("schemas", SCHEMAS, "records", records));
    }
}
