// Package clients tries "furrow serve" with franz-go, sarama, kafka-go, kcat and Kafka's Java
// client. It is a module of its own, to keep those out of the library's go.mod.
package clients
