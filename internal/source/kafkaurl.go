package source

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

var errKafkaURL = errors.New("must look like kafka://broker-1:9092,broker-2:9092/topic, or kafkas://user:password@broker:9093/topic for TLS")

// kafkaOptions reads kafka[s]://[user:password@]brokers[/topic][?group=&sasl=&ca=&cert=&key=].
func kafkaOptions(text string) ([]kgo.Opt, error) {
	if !strings.Contains(text, "://") {
		text = "kafka://" + text
	}
	if err := webhook.CheckUserinfo(text); err != nil {
		return nil, err
	}
	// A URL has room for one host, so the brokers are taken out first.
	scheme, rest, _ := strings.Cut(text, "://")
	end := strings.IndexAny(rest+"/", "/?")
	start := strings.LastIndex(rest[:end], "@") + 1
	brokers := strings.Fields(strings.ReplaceAll(rest[start:end], ",", " "))
	u, err := url.Parse(scheme + "://" + rest[:start] + "brokers" + rest[end:])
	if err != nil || u.Scheme != "kafka" && u.Scheme != "kafkas" || len(brokers) == 0 || strings.Contains(rest[end:], "@") {
		return nil, errKafkaURL
	}
	query := u.Query()
	for name := range query {
		if !strings.Contains(" group sasl ca cert key ", " "+name+" ") {
			return nil, fmt.Errorf("has the parameter %q, which is none of group, sasl, ca, cert and key", name)
		}
	}
	options := []kgo.Opt{
		kgo.SeedBrokers(brokers...), kgo.ConsumeTopics(strings.Split(cmp.Or(strings.Trim(u.Path, "/"), "doorbell"), ",")...),
		kgo.ConsumerGroup(cmp.Or(query.Get("group"), "doorbell")),
	}
	if u.User != nil {
		mechanism, err := saslMechanism(strings.ToLower(query.Get("sasl")), u.User)
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.SASL(mechanism))
	} else if query.Has("sasl") {
		return nil, errors.New("has sasl, but no user and password")
	}
	if u.Scheme == "kafkas" {
		secure, err := kafkaTLS(query)
		return append(options, kgo.DialTLSConfig(secure)), err
	}
	if query.Has("ca") || query.Has("cert") || query.Has("key") {
		return nil, errors.New("has a certificate, and so must begin with kafkas://")
	}
	return options, nil
}

func saslMechanism(name string, user *url.Userinfo) (sasl.Mechanism, error) {
	password, _ := user.Password()
	switch name {
	case "", "plain":
		return plain.Auth{User: user.Username(), Pass: password}.AsMechanism(), nil
	case "scram-sha-256":
		return scram.Auth{User: user.Username(), Pass: password}.AsSha256Mechanism(), nil
	case "scram-sha-512":
		return scram.Auth{User: user.Username(), Pass: password}.AsSha512Mechanism(), nil
	}
	return nil, fmt.Errorf("has sasl=%s, which is none of plain, scram-sha-256 and scram-sha-512", name)
}

func kafkaTLS(query url.Values) (*tls.Config, error) {
	secure := &tls.Config{}
	if file := query.Get("ca"); file != "" {
		pem, err := os.ReadFile(file)
		if err != nil {
			return nil, fmt.Errorf("ca: %w", err)
		}
		if secure.RootCAs = x509.NewCertPool(); !secure.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("ca: %s holds no PEM certificate", file)
		}
	}
	if query.Has("cert") || query.Has("key") {
		own, err := tls.LoadX509KeyPair(query.Get("cert"), query.Get("key"))
		if err != nil {
			return nil, fmt.Errorf("cert and key: %w", err)
		}
		secure.Certificates = []tls.Certificate{own}
	}
	return secure, nil
}
