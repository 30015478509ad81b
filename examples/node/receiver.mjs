// A webhook receiver for Node.js 18 or later: WEBHOOK_SECRET=whsec_… node receiver.mjs
// It stores each event in a file named by its id, answers, and works afterwards.
import { createHmac, randomUUID, timingSafeEqual } from "node:crypto";
import { link, mkdir, open, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { existsSync } from "node:fs";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";

const MAX_BODY = 1024 * 1024 + 64 * 1024;
// During a rotation, give both secrets with a space between.
const keys = (process.env.WEBHOOK_SECRET ?? "").trim().split(/\s+/).map((s) => Buffer.from(s.replace("whsec_", ""), "base64"));
if (keys.some((key) => key.length < 24)) throw new Error("set WEBHOOK_SECRET to the endpoint's secret");

// Your code goes here. After an error or a crash it is called again.
async function handle(event) {
  console.log("handled", event.id, event.type);
}

function verify(headers, body) {
  const id = headers["webhook-id"], timestamp = headers["webhook-timestamp"];
  if (!(Math.abs(Date.now() / 1000 - Number(timestamp)) <= 300)) return false;
  const given = (headers["webhook-signature"] ?? "").split(" ").map((s) => Buffer.from(s));
  return keys.some((key) => {
    const want = Buffer.from("v1," + createHmac("sha256", key).update(`${id}.${timestamp}.`).update(body).digest("base64"));
    return given.some((got) => got.length === want.length && timingSafeEqual(got, want));
  });
}

async function sync(path) {
  const file = await open(path);
  await file.sync().finally(() => file.close());
}

async function store(name, body) {
  if (existsSync(`inbox/done/${name}`)) return;
  const draft = `inbox/tmp/${randomUUID()}`;
  try {
    await writeFile(draft, body);
    await sync(draft);
    await link(draft, `inbox/new/${name}`).catch((error) => { if (error.code !== "EEXIST") throw error; });
    await sync("inbox/new");
  } finally {
    await rm(draft, { force: true });
  }
}

async function receive(request) {
  if (request.method !== "POST") return 405;
  const chunks = [];
  let size = 0;
  for await (const chunk of request) if ((size += chunk.length) <= MAX_BODY) chunks.push(chunk);
  if (size > MAX_BODY) return 413;
  const body = Buffer.concat(chunks);
  if (!verify(request.headers, body)) return 401;
  await store(encodeURIComponent(request.headers["webhook-id"]), body);
  return 204;
}

async function workOn(name) {
  if (!existsSync(`inbox/done/${name}`)) {
    const event = JSON.parse(await readFile(`inbox/new/${name}`, "utf8"));
    if (!event.test) await handle(event);
    await writeFile(`inbox/done/${name}`, "");
  }
  await rm(`inbox/new/${name}`);
}

for (const folder of ["tmp", "new", "done"]) await mkdir(`inbox/${folder}`, { recursive: true });
const server = createServer(async (request, response) => {
  const status = await receive(request).catch((error) => (console.error(error), 503));
  response.writeHead(status).end();
}).listen(process.env.PORT ?? 4242, "127.0.0.1", () => console.log(`listening on http://127.0.0.1:${server.address().port}`));

for (;;) {
  for (const name of (await readdir("inbox/new")).sort()) await workOn(name).catch(console.error);
  await sleep(500);
}
