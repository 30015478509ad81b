// What a producer writes with the generated types: no casts, and no checks for nulls that never come.
import createClient from "openapi-fetch";
import type { components, paths } from "./doorbell.js";

declare const process: { env: Record<string, string> };

function check(holds: unknown, what: string): asserts holds {
  if (!holds) throw new Error(`failed: ${what}`);
}

const doorbell = createClient<paths>({
  baseUrl: process.env.DOORBELL_URL,
  headers: { Authorization: `Bearer ${process.env.DOORBELL_API_KEY}` },
});

const { data: endpoint } = await doorbell.POST("/v1/webhook_endpoints", {
  body: { account: "acct_1", url: `${process.env.DOORBELL_URL}/unused`, status: "paused", rate_limit: 5 },
});
check(endpoint?.secret && endpoint.enabled_events[0] === "*", "creating an endpoint");
const changed = await doorbell.PATCH("/v1/webhook_endpoints/{id}", { params: { path: { id: endpoint.id } }, body: { rate_limit: null } });
check(changed.data && changed.data.rate_limit === undefined, "resetting a field");

const event: components["schemas"]["NewEvent"] = { account: "acct_1", type: "order.paid", data: { id: 7 } };
const publish = () => doorbell.POST("/v1/events", { body: event, params: { header: { "Idempotency-Key": "order-7" } } });
const { data: receipt } = await publish();
check(receipt?.deliveries === 1, "publishing");
check((await publish()).data?.id === receipt.id, "publishing again with the key");

const { data: batch } = await doorbell.POST("/v1/events/batch", { body: { events: [event, { ...event, type: "no type" }] } });
check(batch?.data[0].id && batch.data[1].error?.code === "invalid_field", "a batch");

const { data: page } = await doorbell.GET("/v1/events", { params: { query: { account: "acct_1", order: "asc", limit: 1 } } });
check(page?.data[0].id === receipt.id && JSON.stringify(page.data[0].data) === '{"id":7}', "listing");

const path = { name: "order.paid" };
await doorbell.PUT("/v1/event_types/{name}", { params: { path }, body: { description: "Paid." } });
const { data: type } = await doorbell.PATCH("/v1/event_types/{name}", { params: { path }, body: { description: null } });
check(type?.description === "", "resetting an event type's field");

// @ts-expect-error: an event needs a type
const { error } = await doorbell.POST("/v1/events", { body: { account: "acct_1", data: 1 } });
check(error?.code === "missing_field" && error.field === "type", "a refusal");

console.log(`The TypeScript client published ${receipt.id}.`);
