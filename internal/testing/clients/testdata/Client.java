import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.admin.RecordsToDelete;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Kafka's own client as a command, for the tests to drive: Client VERB TOPIC [SETTING=VALUE]... */
public class Client {
    public static void main(String[] args) throws Exception {
        var settings = new Properties();
        for (var arg : List.of(args).subList(2, args.length)) {
            var parts = arg.split("=", 2);
            settings.put(parts[0], parts[1]);
        }
        switch (args[0]) {
            case "produce" -> produce(settings, args[1]);
            case "consume" -> consume(settings, args[1]);
            case "describe" -> describe(settings, args[1]);
            case "delete" -> delete(settings, args[1]);
            default -> throw new IllegalArgumentException(args[0]);
        }
    }

    /** Sends each line of the input, which has a key and a value. */
    static void produce(Properties settings, String topic) throws Exception {
        var results = new ArrayList<Future<RecordMetadata>>();
        var input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            for (var line = input.readLine(); line != null; line = input.readLine()) {
                var parts = line.split(" ", 2);
                results.add(producer.send(new ProducerRecord<>(topic, parts[0], parts[1])));
            }
        }
        for (var result : results) {
            result.get();
        }
    }

    /** Prints records until the input ends. */
    static void consume(Properties settings, String topic) {
        var ended = CompletableFuture.runAsync(() -> {
            try {
                System.in.readAllBytes();
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
        });
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(topic));
            while (!ended.isDone()) {
                for (var r : consumer.poll(Duration.ofMillis(100))) {
                    System.out.println(r.partition() + " " + r.offset() + " " + r.key() + " " + r.value());
                }
            }
        }
    }

    /** Makes and changes the topic "new", trims the given one, and prints what it then finds. */
    static void describe(Properties settings, String topic) throws Exception {
        try (var admin = Admin.create(settings)) {
            var wanted = List.of(new NewTopic("new", 2, (short) 1).configs(Map.of("retention.ms", "60000")));
            admin.createTopics(wanted).all().get();
            printFailure("again", admin.createTopics(wanted).all());
            admin.createPartitions(Map.of("new", NewPartitions.increaseTo(3))).all().get();
            var resource = new ConfigResource(ConfigResource.Type.TOPIC, "new");
            var change = new AlterConfigOp(new ConfigEntry("retention.ms", "3600000"), AlterConfigOp.OpType.SET);
            admin.incrementalAlterConfigs(Map.of(resource, List.of(change))).all().get();
            System.out.println("retention " + admin.describeConfigs(List.of(resource)).all().get().get(resource).get("retention.ms").value());
            System.out.println("partitions " + admin.describeTopics(List.of("new")).allTopicNames().get().get("new").partitions().size());
            System.out.println("topics " + admin.listTopics().names().get().stream().sorted().toList());
            System.out.println("nodes " + admin.describeCluster().nodes().get().size());

            var partition = new TopicPartition(topic, 0);
            admin.deleteRecords(Map.of(partition, RecordsToDelete.beforeOffset(4))).all().get();
            for (var spec : List.of(OffsetSpec.earliest(), OffsetSpec.latest(), OffsetSpec.forTimestamp(1))) {
                System.out.println("offset " + admin.listOffsets(Map.of(partition, spec)).all().get().get(partition).offset());
            }

            for (var listed : admin.listConsumerGroups().all().get()) {
                var name = listed.groupId();
                var group = admin.describeConsumerGroups(List.of(name)).all().get().get(name);
                var committed = admin.listConsumerGroupOffsets(name).partitionsToOffsetAndMetadata().get().get(partition);
                System.out.println("group " + name + " " + group.state() + " " + group.members().size() + " " + committed.offset());
                printFailure("delete", admin.deleteConsumerGroups(List.of(name)).all());
            }
        }
    }

    /** Moves the group "g", and then deletes it and the topic "new". */
    static void delete(Properties settings, String topic) throws Exception {
        try (var admin = Admin.create(settings)) {
            var partition = new TopicPartition(topic, 0);
            admin.alterConsumerGroupOffsets("g", Map.of(partition, new OffsetAndMetadata(5))).all().get();
            System.out.println("moved " + admin.listConsumerGroupOffsets("g").partitionsToOffsetAndMetadata().get().get(partition).offset());
            admin.deleteConsumerGroups(List.of("g")).all().get();
            admin.deleteTopics(List.of("new")).all().get();
        }
    }

    static void printFailure(String what, Future<Void> result) throws InterruptedException {
        try {
            result.get();
        } catch (ExecutionException e) {
            System.out.println(what + " " + e.getCause().getClass().getSimpleName());
        }
    }
}
