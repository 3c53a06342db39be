package topics

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/internal/engine/config"
	"github.com/furrow/furrow/internal/server/access"
	"github.com/furrow/furrow/log"
)

// resource is what has settings.
type resource struct {
	kind kmsg.ConfigResourceType
	name string
}

// DescribeConfigs answers DescribeConfigs, once for each resource.
func (m *Manager) DescribeConfigs(_ context.Context, client *access.Client, req *kmsg.DescribeConfigsRequest) *kmsg.DescribeConfigsResponse {
	resp := &kmsg.DescribeConfigsResponse{Version: req.Version}
	keyOf := func(r kmsg.DescribeConfigsRequestResource) resource { return resource{r.ResourceType, r.ResourceName} }
	for asked := range distinct(req.Resources, keyOf) {
		entries, err := m.describe(client, keyOf(asked))
		if len(asked.ConfigNames) > 0 {
			entries = slices.DeleteFunc(entries, func(e entry) bool { return !slices.Contains(asked.ConfigNames, e.Name) })
		}
		result := kmsg.DescribeConfigsResponseResource{ResourceType: asked.ResourceType, ResourceName: asked.ResourceName, Configs: entries}
		result.ErrorCode, result.ErrorMessage = m.outcome(err)
		resp.Resources = append(resp.Resources, result)
	}
	return resp
}

func (m *Manager) describe(client *access.Client, r resource) ([]entry, error) {
	switch {
	case r.kind == kmsg.ConfigResourceTypeTopic:
		t, err := m.lookUp(client, r.name, access.Describe)
		if err != nil {
			return nil, err
		}
		return describe(t.Layout().Config.Settings, m.defaults.Settings), nil
	case r.kind == kmsg.ConfigResourceTypeBroker && r.name == "": // what has been set for the whole cluster
		return nil, nil
	case r.kind == kmsg.ConfigResourceTypeBroker && r.name == strconv.Itoa(access.NodeID):
		return []entry{
			readOnly("default.replication.factor", kmsg.ConfigTypeInt, "1"),
			readOnly("message.max.bytes", kmsg.ConfigTypeInt, strconv.Itoa(m.defaults.WithDefaults().MaxAppendBytes)),
			readOnly("min.insync.replicas", kmsg.ConfigTypeInt, "1"),
			readOnly("num.partitions", kmsg.ConfigTypeInt, strconv.Itoa(m.defaults.Partitions)),
		}, nil
	default:
		return nil, access.Refuse(kerr.InvalidRequest, "only topics and node %d have settings", access.NodeID)
	}
}

// ChangeConfigs answers IncrementalAlterConfigs. A topic takes all of its changes or none.
func (m *Manager) ChangeConfigs(ctx context.Context, client *access.Client, req *kmsg.IncrementalAlterConfigsRequest) *kmsg.IncrementalAlterConfigsResponse {
	resp := &kmsg.IncrementalAlterConfigsResponse{Version: req.Version}
	keyOf := func(r kmsg.IncrementalAlterConfigsRequestResource) resource {
		return resource{r.ResourceType, r.ResourceName}
	}
	for asked, err := range distinct(req.Resources, keyOf) {
		var changes []change
		for _, c := range asked.Configs {
			changes = append(changes, change{c.Name, c.Op, c.Value})
		}
		err = cmp.Or(err, ctx.Err())
		if err == nil {
			err = m.configure(client, keyOf(asked), req.ValidateOnly, func(s config.Settings) (config.Settings, error) {
				return apply(s, m.defaults.Settings, changes)
			})
		}
		result := kmsg.IncrementalAlterConfigsResponseResource{ResourceType: asked.ResourceType, ResourceName: asked.ResourceName}
		result.ErrorCode, result.ErrorMessage = m.outcome(err)
		resp.Resources = append(resp.Resources, result)
	}
	return resp
}

// ReplaceConfigs answers AlterConfigs, which takes what it does not name back to the defaults.
// Settings that Kafka has no name for stay as they are.
func (m *Manager) ReplaceConfigs(ctx context.Context, client *access.Client, req *kmsg.AlterConfigsRequest) *kmsg.AlterConfigsResponse {
	resp := &kmsg.AlterConfigsResponse{Version: req.Version}
	keyOf := func(r kmsg.AlterConfigsRequestResource) resource { return resource{r.ResourceType, r.ResourceName} }
	for asked, err := range distinct(req.Resources, keyOf) {
		var changes []change
		for _, c := range asked.Configs {
			changes = append(changes, change{c.Name, kmsg.IncrementalAlterConfigOpSet, c.Value})
		}
		err = cmp.Or(err, ctx.Err())
		if err == nil {
			err = m.configure(client, keyOf(asked), req.ValidateOnly, func(s config.Settings) (config.Settings, error) {
				return apply(resetAll(s, m.defaults.Settings), m.defaults.Settings, changes)
			})
		}
		result := kmsg.AlterConfigsResponseResource{ResourceType: asked.ResourceType, ResourceName: asked.ResourceName}
		result.ErrorCode, result.ErrorMessage = m.outcome(err)
		resp.Resources = append(resp.Resources, result)
	}
	return resp
}

func (m *Manager) configure(client *access.Client, r resource, dryRun bool, change func(config.Settings) (config.Settings, error)) error {
	if r.kind != kmsg.ConfigResourceTypeTopic {
		return access.Refuse(kerr.InvalidRequest, "only topics' settings can be changed")
	}
	t, err := m.lookUp(client, r.name, access.Manage)
	if err != nil {
		return err
	}
	err = m.topics.Configure(t.Name, dryRun, change)
	if errors.Is(err, log.ErrInvalid) { // it is about the settings
		return access.Refuse(kerr.InvalidConfig, "%v", err)
	}
	return err
}
