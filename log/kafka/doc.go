// Package kafka is the way from a store to a Kafka cluster.
//
// [Forward] copies topics to the cluster as they grow, partition for partition and
// in order, and rides out outages. Delivery is at least once.
//
// [Join] makes a [Member] of a group on the cluster. It is a source for
// [consumer.Run], so a handler that was written for a store goes on working.
//
// The caller describes the cluster with franz-go's options: [kgo.SeedBrokers], and
// whatever TLS and SASL it needs. There is no default address.
package kafka
