package e2e

import (
	"encoding/json"
	"net"
	"net/http"
	"net/textproto"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/doorbellhq/doorbell/internal/api"
	"github.com/doorbellhq/doorbell/internal/server"
	"github.com/doorbellhq/doorbell/internal/webhook"
)

type noticeData struct {
	Endpoint, Reason string
	Count            int
}

// wantNotices requires these notices of an endpoint, in order, and returns their data.
func wantNotices(t *testing.T, hooks []hook, of api.Endpoint, want ...webhook.NoticeKind) []noticeData {
	t.Helper()
	var kinds []webhook.NoticeKind
	data := make([]noticeData, len(hooks))
	for i, h := range hooks {
		kinds = append(kinds, webhook.NoticeKind(h.Type))
		if check(t, json.Unmarshal(h.Data, &data[i])); h.Account != webhook.OperatorAccount || data[i].Endpoint != of.ID {
			t.Errorf("notice: %s", h.body)
		}
	}
	if !slices.Equal(kinds, want) {
		t.Fatalf("notices: %v, want %v", kinds, want)
	}
	return data
}

func TestNoticesOfADisablingSurviveARestartAndDoNotLoop(t *testing.T) {
	onBoth(t, func(t *testing.T, in *installation) {
		operator, broken, n := newReceiver(t, nil), newReceiver(t, answer(http.StatusGone)), in.start()
		listening := n.subscribe(webhook.OperatorAccount, operator, object{"ordering": "key"})
		lost := n.subscribe(webhook.OperatorAccount, broken, nil)
		endpoint := n.subscribe("acme", operator, object{"status": "paused"})
		n.publishMany("acme", "a", 30)
		n.changeEndpoint(endpoint.ID, object{"status": "disabled"})
		n.awaitDeliveries("account=acme&state=failed", 30)
		n.restart()

		n.awaitDisabled(lost, webhook.DisabledGone)
		db := in.db()
		await(t, "every notice to be told", func() bool {
			var unsettled int
			check(t, db.QueryRow("SELECT (SELECT count(*) FROM notices WHERE due > 0 AND sent_kind = '') + (SELECT count(*) FROM queue)").Scan(&unsettled))
			return unsettled == 0
		})
		n.awaitDeliveries("endpoint="+listening.ID, 2)
		data := wantNotices(t, operator.got(), endpoint, webhook.NoticeDisabled, webhook.NoticeFailed)
		if data[0].Reason != string(webhook.DisabledByHand) || data[1].Count != 30 {
			t.Errorf("notices: %+v", data)
		}
	})
}

func TestANoticeIsMailedOnceTheMailServerAnswers(t *testing.T) {
	in := onSQLite(t)
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(t, err)
	defer listener.Close()
	check(t, listener.SetDeadline(time.Now().Add(patience)))
	accept := func() *textproto.Conn {
		conn, err := listener.Accept()
		check(t, err)
		return textproto.NewConn(conn)
	}
	n := in.start(func(c *server.Config) { c.SMTPURL = "smtp://" + listener.Addr().String() })
	as[api.Account](n.call("PATCH", "/v1/accounts/acme", object{"emails": []string{"ann@example.com"}}), http.StatusOK)
	endpoint := n.subscribe("acme", newReceiver(t, answer(http.StatusGone)), nil)
	n.publish("acme", "a", "0")

	check(t, accept().Close())
	conn := accept()
	defer conn.Close()
	var said []string
	for !slices.Contains(said, "DATA") {
		reply := "250 ok"
		if said == nil {
			reply = "220 ready"
		}
		check(t, conn.PrintfLine("%s", reply))
		line, err := conn.ReadLine()
		check(t, err)
		said = append(said, line)
	}
	check(t, conn.PrintfLine("354 go on"))
	text, err := conn.ReadDotBytes()
	check(t, err)
	if !slices.Contains(said, "RCPT TO:<ann@example.com>") || !strings.Contains(string(text), endpoint.ID) {
		t.Errorf("after %q came:\n%s", said, text)
	}
}
