package clients

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/furrow/furrow/log"
)

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// administered is a server whose topic "t" has ten records, all committed by the one member of group "g".
type administered struct {
	endpoint
	dir    string
	member *member
}

func administer(t *testing.T) administered {
	t.Parallel()
	dir := storeWith(t, log.Config{}, "t")
	e, store := serve(t, dir).endpoint, inspect(t, dir)
	check(t, franzGo{}.produce(patient(t), e, "t", log.Uncompressed, firstRecords(10)))
	m := join(t, franzGo{}, e, "t", "g")
	await(t, "the commit", func() bool {
		progress, err := must(store.Group("g")).Progress(only(store, "t"))
		return err == nil && progress.Offset == 10
	})
	return administered{e, dir, m}
}

// wantTopic looks at the topic "new" in the store itself.
func (a administered) wantTopic(t *testing.T, partitions int, age time.Duration) {
	t.Helper()
	cfg := must(inspect(t, a.dir).Topic("new")).Config()
	wantEqual(t, "partitions", cfg.Partitions, partitions)
	wantEqual(t, "retention", cfg.RetainAge, age)
}

// wantDeletions wants the topic "new" and the group gone from the store itself.
func (a administered) wantDeletions(t *testing.T) {
	t.Helper()
	store := inspect(t, a.dir)
	wantEqual(t, "topics", len(store.Topics()), 1)
	wantEqual(t, "groups", len(must(store.Groups())), 0)
}

func TestFranzGoAdministers(t *testing.T) {
	a, ctx := administer(t), patient(t)
	admin := kadm.NewClient(must(franzGo{}.connect(a.endpoint)))
	defer admin.Close()

	must(admin.CreateTopic(ctx, 2, 1, map[string]*string{"retention.ms": new("60000")}, "new"))
	a.wantTopic(t, 2, time.Minute)
	_, err := admin.CreateTopic(ctx, 2, 1, nil, "new")
	wantError(t, err, kerr.TopicAlreadyExists)
	check(t, must(admin.UpdatePartitions(ctx, 3, "new")).Error())
	check(t, must(admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: "retention.ms", Value: new("3600000")}}, "new"))[0].Err)
	a.wantTopic(t, 3, time.Hour)
	configs := must(admin.DescribeTopicConfigs(ctx, "new"))[0].Configs
	wantEqual(t, "retention.ms", configs[slices.IndexFunc(configs, func(c kadm.Config) bool { return c.Key == "retention.ms" })].MaybeValue(), "3600000")
	wantEqual(t, "topics", fmt.Sprint(must(admin.ListTopicsWithInternal(ctx)).Names()), "[new t]")

	var before kadm.Offsets
	before.AddOffset("t", 0, 4, -1)
	check(t, must(admin.DeleteRecords(ctx, before)).Error())
	wantEqual(t, "start", must(admin.ListStartOffsets(ctx, "t"))["t"][0].Offset, 4)
	wantEqual(t, "end", must(admin.ListEndOffsets(ctx, "t"))["t"][0].Offset, 10)
	wantEqual(t, "by time", must(admin.ListOffsetsAfterMilli(ctx, 1, "t"))["t"][0].Offset, 4)

	wantEqual(t, "groups", fmt.Sprint(must(admin.ListGroups(ctx)).Groups()), "[g]")
	lag := must(admin.Lag(ctx, "g"))["g"]
	check(t, lag.Error())
	wantEqual(t, "group", fmt.Sprint(lag.State, len(lag.Members), lag.Lag["t"][0].Commit.At, lag.Lag.Total()), "Stable1 10 0")
	_, err = admin.DeleteGroup(ctx, "g")
	wantError(t, err, kerr.NonEmptyGroup)
	a.member.leave()
	check(t, admin.CommitAllOffsets(ctx, "g", before))
	wantEqual(t, "moved to", must(admin.FetchOffsets(ctx, "g"))["t"][0].At, 4)

	must(admin.DeleteGroup(ctx, "g"))
	must(admin.DeleteTopic(ctx, "new"))
	a.wantDeletions(t)
}

// kafka-python asks for these in most of its admin calls, and fails without them.
func TestAuthorizedOperationsAreGivenWhenAskedFor(t *testing.T) {
	a, ctx := administer(t), kadm.WithAuthorizedOps(patient(t))
	admin := kadm.NewClient(must(franzGo{}.connect(a.endpoint)))
	defer admin.Close()
	metadata := must(admin.Metadata(ctx, "t", "furrow.schedule"))
	wantEqual(t, "cluster", fmt.Sprint(metadata.AuthorizedOperations), "[DESCRIBE IDEMPOTENT_WRITE]")
	wantEqual(t, "topic", fmt.Sprint(metadata.Topics["t"].AuthorizedOperations), "[READ WRITE CREATE DELETE ALTER DESCRIBE DESCRIBE_CONFIGS ALTER_CONFIGS]")
	wantEqual(t, "scheduler's topic", fmt.Sprint(metadata.Topics["furrow.schedule"].AuthorizedOperations), "[READ DESCRIBE DESCRIBE_CONFIGS]")
	wantEqual(t, "group", fmt.Sprint(must(admin.DescribeGroups(ctx, "g"))["g"].AuthorizedOperations), "[READ DELETE DESCRIBE]")
}

func TestTopicsThatABrokerHasLeftAreInternal(t *testing.T) {
	t.Parallel()
	server := serve(t, storeWith(t, log.Config{}, "__consumer_offsets", "__mine", "t"))
	admin := kadm.NewClient(must(franzGo{}.connect(server.endpoint)))
	defer admin.Close()
	wantEqual(t, "topics", fmt.Sprint(must(admin.ListTopics(patient(t))).Names()), "[__mine t]")
}

func TestSaramaAdministers(t *testing.T) {
	a := administer(t)
	cl := must(sarama.NewClient([]string{a.address}, saramaClient{}.config(a.endpoint)))
	admin := must(sarama.NewClusterAdminFromClient(cl))
	defer admin.Close()

	detail := &sarama.TopicDetail{NumPartitions: 2, ReplicationFactor: 1, ConfigEntries: map[string]*string{"retention.ms": new("60000")}}
	check(t, admin.CreateTopic("new", detail, false))
	a.wantTopic(t, 2, time.Minute)
	wantError(t, admin.CreateTopic("new", detail, false), sarama.ErrTopicAlreadyExists)
	check(t, admin.CreatePartitions("new", 3, nil, false))
	change := map[string]sarama.IncrementalAlterConfigsEntry{"retention.ms": {Value: new("3600000")}}
	check(t, admin.IncrementalAlterConfig(sarama.TopicResource, "new", change, false))
	a.wantTopic(t, 3, time.Hour)
	topics := must(admin.ListTopics())
	wantEqual(t, "topics", len(topics), 2)
	wantEqual(t, "retention.ms", *topics["new"].ConfigEntries["retention.ms"], "3600000")
	brokers, controller, err := admin.DescribeCluster()
	check(t, err)
	wantEqual(t, "cluster", fmt.Sprint(len(brokers), brokers[0].ID() == controller, brokers[0].Addr()), "1 true"+a.address)

	check(t, admin.DeleteRecords("t", map[int32]int64{0: 4}))
	wantEqual(t, "start", must(cl.GetOffset("t", 0, sarama.OffsetOldest)), 4)
	wantEqual(t, "end", must(cl.GetOffset("t", 0, sarama.OffsetNewest)), 10)

	wantEqual(t, "groups", fmt.Sprint(must(admin.ListConsumerGroups())), "map[g:consumer]")
	group := must(admin.DescribeConsumerGroups([]string{"g"}))[0]
	wantEqual(t, "group", fmt.Sprint(group.State, len(group.Members)), "Stable1")
	wantEqual(t, "committed", must(admin.ListConsumerGroupOffsets("g", nil)).GetBlock("t", 0).Offset, 10)
	a.member.leave()

	check(t, admin.DeleteConsumerGroup("g"))
	check(t, admin.DeleteTopic("new"))
	a.wantDeletions(t)
}

func TestKafkaGoAdministers(t *testing.T) {
	a, ctx := administer(t), patient(t)
	transport := new(kafka.Transport)
	defer transport.CloseIdleConnections()
	admin := &kafka.Client{Addr: kafka.TCP(a.address), Transport: transport}

	create := &kafka.CreateTopicsRequest{Topics: []kafka.TopicConfig{{
		Topic: "new", NumPartitions: 2, ReplicationFactor: 1, ConfigEntries: []kafka.ConfigEntry{{ConfigName: "retention.ms", ConfigValue: "60000"}},
	}}}
	check(t, must(admin.CreateTopics(ctx, create)).Errors["new"])
	a.wantTopic(t, 2, time.Minute)
	wantError(t, must(admin.CreateTopics(ctx, create)).Errors["new"], kafka.TopicAlreadyExists)
	check(t, must(admin.CreatePartitions(ctx, &kafka.CreatePartitionsRequest{Topics: []kafka.TopicPartitionsConfig{{Name: "new", Count: 3}}})).Errors["new"])
	check(t, must(admin.IncrementalAlterConfigs(ctx, &kafka.IncrementalAlterConfigsRequest{Resources: []kafka.IncrementalAlterConfigsRequestResource{{
		ResourceType: kafka.ResourceTypeTopic, ResourceName: "new", Configs: []kafka.IncrementalAlterConfigsRequestConfig{{Name: "retention.ms", Value: "3600000"}},
	}}})).Resources[0].Error)
	a.wantTopic(t, 3, time.Hour)
	wantEqual(t, "retention.ms", must(admin.DescribeConfigs(ctx, &kafka.DescribeConfigsRequest{Resources: []kafka.DescribeConfigRequestResource{{
		ResourceType: kafka.ResourceTypeTopic, ResourceName: "new", ConfigNames: []string{"retention.ms"},
	}}})).Resources[0].ConfigEntries[0].ConfigValue, "3600000")
	wantEqual(t, "topics", len(must(admin.Metadata(ctx, &kafka.MetadataRequest{})).Topics), 2)

	conn := must(kafka.DialLeader(ctx, "tcp", a.address, "t", 0))
	defer conn.Close()
	wantEqual(t, "start", must(conn.ReadFirstOffset()), 0)
	wantEqual(t, "end", must(conn.ReadLastOffset()), 10)
	// It asks for both in one request.
	bounds := must(admin.ListOffsets(ctx, &kafka.ListOffsetsRequest{Topics: map[string][]kafka.OffsetRequest{"t": {kafka.FirstOffsetOf(0), kafka.LastOffsetOf(0)}}}))
	wantEqual(t, "bounds", fmt.Sprint(bounds.Topics["t"][0].FirstOffset, bounds.Topics["t"][0].LastOffset), "0 10")

	wantEqual(t, "groups", must(admin.ListGroups(ctx, &kafka.ListGroupsRequest{})).Groups[0].GroupID, "g")
	wantEqual(t, "committed", must(admin.OffsetFetch(ctx, &kafka.OffsetFetchRequest{GroupID: "g", Topics: map[string][]int{"t": {0}}})).Topics["t"][0].CommittedOffset, 10)
	a.member.leave()
	wantEqual(t, "state", must(admin.DescribeGroups(ctx, &kafka.DescribeGroupsRequest{GroupIDs: []string{"g"}})).Groups[0].GroupState, "Empty")

	check(t, must(admin.DeleteGroups(ctx, &kafka.DeleteGroupsRequest{GroupIDs: []string{"g"}})).Errors["g"])
	check(t, must(admin.DeleteTopics(ctx, &kafka.DeleteTopicsRequest{Topics: []string{"new"}})).Errors["new"])
	a.wantDeletions(t)
}

func TestKcatListsAndLooksUp(t *testing.T) {
	requireKcat(t)
	a := administer(t)
	for args, text := range map[string]string{
		"-L":                       `topic "t" with 1 partitions`,
		"-Q -t t:0:1":              "t [0] offset 0\n",
		`-C -t t -o -2 -e -f %o,`:  "8,9,",
		`-C -t t -o s@1 -e -f %o,`: "0,1,2,3,4,5,6,7,8,9,",
	} {
		cmd := kcat{}.command(patient(t), a.endpoint, strings.Fields(args)...)
		out, err := cmd.Output()
		check(t, explain(cmd, err))
		if !strings.Contains(string(out), text) {
			t.Errorf("kcat %s lacks %q:\n%s", args, text, out)
		}
	}
}

func TestJavaAdministers(t *testing.T) {
	c := requireJava(t)
	a := administer(t)
	run := func(verb string) string {
		cmd := c.command(patient(t), a.endpoint, verb, "t")
		out, err := cmd.Output()
		check(t, explain(cmd, err))
		return string(out)
	}
	wantEqual(t, "description", run("describe"), `again TopicExistsException
retention 3600000
partitions 3
topics [new, t]
nodes 1
offset 4
offset 10
offset 4
group g Stable 1 10
delete GroupNotEmptyException
`)
	a.wantTopic(t, 3, time.Hour)
	a.member.leave()
	wantEqual(t, "commit", run("delete"), "moved 5\n")
	a.wantDeletions(t)
}
