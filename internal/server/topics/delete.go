package topics

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/internal/server/access"
	"github.com/furrow/furrow/log"
)

// Delete answers DeleteTopics, in the versions that have names and no ids.
func (m *Manager) Delete(ctx context.Context, client *access.Client, req *kmsg.DeleteTopicsRequest) *kmsg.DeleteTopicsResponse {
	resp := &kmsg.DeleteTopicsResponse{Version: req.Version}
	for name, err := range distinct(req.TopicNames, func(name string) string { return name }) {
		err = cmp.Or(err, ctx.Err(), allow(client, name, access.Manage))
		if err == nil {
			err = client.Store.DeleteTopic(name)
		}
		code, message := m.outcome(err)
		resp.Topics = append(resp.Topics, kmsg.DeleteTopicsResponseTopic{Topic: new(name), ErrorCode: code, ErrorMessage: message})
	}
	return resp
}

// DeleteRecords answers DeleteRecords, once the new starts are durable.
func (m *Manager) DeleteRecords(ctx context.Context, client *access.Client, req *kmsg.DeleteRecordsRequest) *kmsg.DeleteRecordsResponse {
	resp := &kmsg.DeleteRecordsResponse{Version: req.Version}
	for _, t := range req.Topics {
		result := kmsg.DeleteRecordsResponseTopic{Topic: t.Topic}
		for _, asked := range t.Partitions {
			start := int64(-1)
			p, code := client.Partition(t.Topic, asked.Partition, access.Manage)
			code = cmp.Or(code, access.Code(ctx.Err()))
			if code == 0 {
				start, code = m.trim(p, asked.Offset)
			}
			result.Partitions = append(result.Partitions, kmsg.DeleteRecordsResponseTopicPartition{Partition: asked.Partition, LowWatermark: start, ErrorCode: code})
		}
		resp.Topics = append(resp.Topics, result)
	}
	return resp
}

func (m *Manager) trim(p *log.Partition, before int64) (start int64, code int16) {
	const highWatermark = -1
	if before == highWatermark {
		before = log.Newest
	} else if before < 0 {
		return -1, kerr.OffsetOutOfRange.Code
	}
	if err := p.TruncateBefore(before); err != nil {
		return -1, m.code(err)
	}
	start, _ = p.Bounds()
	return start, 0
}
