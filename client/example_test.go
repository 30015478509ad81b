package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/doorbellhq/doorbell/client"
)

func Example() {
	// This stands in for `doorbell serve`.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"id": "evt_01JH5Y0V3M8Q2R7T9W4X6Z1B3C", "deliveries": 2}`)
	}))
	defer server.Close()

	doorbell, err := client.New(client.Config{URL: server.URL, APIKey: os.Getenv("DOORBELL_API_KEY")})
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	event := client.NewEvent{Account: "acct_1", Type: "order.paid", Data: []byte(`{"id": 7}`)}
	receipt, err := doorbell.Publish(ctx, event)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(receipt.ID, "goes to", receipt.Deliveries, "endpoints")

	event.Data = []byte(`{"id": `)
	_, err = doorbell.Publish(ctx, event)
	if refusal, ok := errors.AsType[*client.Error](err); ok {
		fmt.Println(refusal.Status, refusal.Code, refusal.Field)
	}
	// Output:
	// evt_01JH5Y0V3M8Q2R7T9W4X6Z1B3C goes to 2 endpoints
	// 400 malformed_json data
}

func ExampleClient_Follow() {
	doorbell, err := client.New(client.Config{APIKey: os.Getenv("DOORBELL_API_KEY")})
	if err != nil {
		log.Fatal(err)
	}
	for event, err := range doorbell.Follow(context.Background(), client.Feed{Account: "acct_1", Type: "order.*"}) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s %s\n", event.ID, event.Data) // keep the id, to resume with Feed.After
	}
}
