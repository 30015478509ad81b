package e2e

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/server"
	"github.com/doorbellhq/doorbell/internal/source"
)

// broker is franz-go's fake Kafka, with the topic "events", and a producer.
type broker struct {
	*kfake.Cluster
	t        *testing.T
	producer *kgo.Client
}

func newBroker(t *testing.T, options []kfake.Opt, producing ...kgo.Opt) *broker {
	cluster, err := kfake.NewCluster(append(options, kfake.NumBrokers(2), kfake.SeedTopics(4, "events"))...)
	check(t, err)
	t.Cleanup(cluster.Close)
	producer, err := kgo.NewClient(append(producing, kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.DefaultProduceTopic("events"))...)
	check(t, err)
	t.Cleanup(producer.Close)
	return &broker{cluster, t, producer}
}

func (b *broker) address() string { return strings.Join(b.ListenAddrs(), ",") }

func (b *broker) produce(key string, values ...string) {
	b.t.Helper()
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, kgo.KeyStringRecord(key, value))
	}
	check(b.t, b.producer.ProduceSync(b.t.Context(), records...).FirstErr())
}

// committed sums the group's offsets.
func (b *broker) committed(group string) (sum int64) {
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group = group
	reply, err := request.RequestWith(b.t.Context(), b.producer)
	check(b.t, err)
	for _, topic := range reply.Topics {
		for _, partition := range topic.Partitions {
			sum += max(partition.Offset, 0)
		}
	}
	return sum
}

func TestKafkaRecordsBecomeEventsAndBadOnesAreSetAside(t *testing.T) {
	in := onSQLite(t)
	own := newIdentity(t, "kafka", nil)
	b := newBroker(t, []kfake.Opt{kfake.TLS(&tls.Config{Certificates: []tls.Certificate{own.Certificate}}), kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-512", "me", "p@ss/word")},
		kgo.DialTLSConfig(&tls.Config{RootCAs: own.pool()}), kgo.SASL(scram.Auth{User: "me", Pass: "p@ss/word"}.AsSha512Mechanism()))
	const data = `{"z":1,  "z":1.10}`
	b.produce("k", eventJSON("a", "t", data), "not \xff JSON", "", eventJSON("a", "no spaces", "1"), eventJSON("a", "t", "2"))
	location := "@" + b.address() + "/events?group=hooks&sasl=SCRAM-SHA-512&ca=" + fileWith(t, own.certPEM)

	refused := in.spawn("--kafka", "kafkas://me:guess"+location)
	await(t, "the refusal to be logged", func() bool { return strings.Contains(refused.output(), "source=kafka") })
	if refused.signal(os.Interrupt); refused.exitCode() != 0 || strings.Contains(refused.output(), "guess") {
		t.Error("it failed to stop, or logged the password")
	}

	n := in.start(func(c *server.Config) { c.Kafka = "kafkas://me:p%40ss%2Fword" + location })
	await(t, "the offsets", func() bool { return b.committed("hooks") == 5 })
	if events := list[api.Event](n.client, "/v1/events?account=a&order=asc"); len(events) != 2 || string(events[0].Data) != data {
		t.Errorf("%+v", events)
	}
	var aside []string
	for _, e := range list[api.Event](n.client, "/v1/events?account=_operator&order=asc&type="+source.RejectedType) {
		var record struct {
			Offset       int
			Error, Value string
		}
		check(t, json.Unmarshal(e.Data, &record))
		aside = append(aside, fmt.Sprintf("%d %.5s %.10s", record.Offset, record.Error, record.Value))
	}
	if !slices.Equal(aside, []string{"1 not v not \ufffd JSON", "2 not v ", `3 type: {"account"`}) {
		t.Errorf("%q", aside)
	}
}

func TestAKafkaRecordThatIsReadTwiceIsOneEvent(t *testing.T) {
	in := onPostgres(t)
	b, n := newBroker(t, nil), in.start()
	const keys, each = 8, 100
	relays := []*process{in.spawn("--roles", "api", "--kafka", b.address()+"/events")}
	for round := range 2 {
		for key := range keys {
			var values []string
			for i := range each / 2 {
				values = append(values, eventJSON(fmt.Sprint(key), "t", fmt.Sprint(round*each/2+i)))
			}
			b.produce(fmt.Sprint(key), values...)
		}
		// Another group has no offsets, as if all were lost, and so reads every record again beside the first.
		relays = append(relays, in.spawn("--roles", "api", "--kafka", fmt.Sprintf("kafka://%s/events?group=again%d", b.address(), round)))
		relays[round].signal(os.Kill)
	}
	await(t, "the offsets", func() bool { return b.committed("again1") == keys*each })
	for key := range keys {
		events := list[api.Event](n.client, fmt.Sprint("/v1/events?order=asc&limit=1000&account=", key))
		for i, e := range events {
			if string(e.Data) != fmt.Sprint(i) || len(events) != each {
				t.Fatalf("account %d has %s at %d of %d", key, e.Data, i, len(events))
			}
		}
	}
}

func TestKafkaOffsetsWaitForOurCommit(t *testing.T) {
	in := onSQLite(t)
	b := newBroker(t, nil)
	b.produce("k", eventJSON("a", "t", "1"))
	full := in.spawn("--kafka", b.address()+"/events", "--min-free-disk", "1EB")
	await(t, "the record to be refused", func() bool { return get[api.Status](full.client, "/v1/status").Sources[0].Error != nil })
	if full.signal(os.Interrupt); full.exitCode() != 0 || b.committed("doorbell") != 0 {
		t.Fatalf("exit code %d, with the offset %d", full.exitCode(), b.committed("doorbell"))
	}
	p := in.spawn("--kafka", b.address()+"/events")
	awaitCount(t, "events", 1, func() []string { return eventIDs(p.client, "") })
	for url, phrase := range map[string]string{"http://broker/events": "must look like", "broker/t?grup=x": `"grup"`, "me:pw@broker/t?sasl=md5": "scram-sha-256"} {
		refusesToStart(t, in.serveCommand("--kafka", url), phrase)
	}
}
