// A correct server on @modelcontextprotocol/sdk: the legacy revisions, with sessions on HTTP.
//
//     node sdk_v1.mjs [--http PORT] [--faulty]
//
// Stdio by default. Port 0 picks one, and the URL is the first line of standard output.
// `--faulty` adds these tools, whose bugs all sit behind validation:
//
// | Tool          | Kind           | Trigger                                  | Bug                           |
// |---------------|----------------|------------------------------------------|-------------------------------|
// | median        | internal-error | {"values": []}                           | a property of undefined       |
// | greet         | internal-error | {"name": "Ada", "title": null}           | a property of null            |
// | days_from_now | internal-error | {"days": 100000000}                      | Invalid time value            |
// | unit_price    | internal-error | {"lines": [{"total": 1, "quantity": 0}]} | BigInt division by zero       |
// | convert       | internal-error | {"value": 1, "unit": "mile"}             | one enum value has no handler |
// | word_stats    | output-schema  | {"text": ""}                             | a required member is missing  |
// | render        | protocol       | {"text": "a", "verbose": true}           | console.log (stdio only)      |
// | set_log_level | crash          | {"level": 51}                            | process.exit                  |
// | count_pages   | hang           | {"total": 1, "page_size": 0}             | a loop that never advances    |

import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { McpServer, ResourceTemplate } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { z } from "zod";

const { values: options } = parseArgs({ options: { http: { type: "string" }, faulty: { type: "boolean" } } });

const CAPITALS = new Map([["france", "Paris"], ["japan", "Tokyo"], ["kenya", "Nairobi"]]);
const addend = z.number().min(-1e12).max(1e12);
const upTo = (most, least = 0) => z.number().int().min(least).max(most);
const text = (value) => ({ content: [{ type: "text", text: String(value) }] });
const structured = (value) => ({ ...text(JSON.stringify(value)), structuredContent: value });

function addCorrect(server, tool) {
  tool("echo", "Return the text unchanged.", { text: z.string() }, (given) => text(given.text));
  tool("add", "Add two numbers.", { a: addend, b: addend }, ({ a, b }) => structured({ sum: a + b }), {
    sum: z.number(),
  });
  tool("sleep", "Wait for some milliseconds.", { ms: upTo(200).default(10) }, ({ ms }) =>
    sleep(ms, text(`Slept ${ms} ms`)),
  );
  tool("lookup", 'Look up the capital of a country, such as "france" or "japan".', { key: z.string() }, ({ key }) => {
    if (!CAPITALS.has(key)) throw new Error(`Key "${key}" not found`);
    return text(CAPITALS.get(key));
  });
  const order = z.object({
    items: z.array(z.object({ sku: z.string().min(1).max(20), quantity: upTo(100, 1) })).min(1).max(20),
    delivery: z.union([
      z.object({ kind: z.literal("courier"), speed: z.enum(["standard", "express"]) }),
      z.object({ kind: z.literal("pickup"), store: upTo(99, 1) }),
    ]),
    note: z.string().nullish(),
  });
  tool("quote", "Quote an order.", { order }, ({ order: { items, delivery } }) =>
    text(`${items.reduce((sum, item) => sum + item.quantity, 0)} items by ${delivery.kind}`),
  );
  server.registerTool("clear_cache", { description: "Empty the cache.", annotations: { destructiveHint: true } }, () =>
    text("Cleared"),
  );
  server.registerResource("about", "test://about", {}, (uri) => ({
    contents: [{ uri: uri.href, text: "A test server." }],
  }));
  const greetings = new ResourceTemplate("test://greetings/{name}", { list: undefined });
  server.registerResource("greeting", greetings, {}, (uri, { name }) => ({
    contents: [{ uri: uri.href, text: `Hello, ${name}!` }],
  }));
  server.registerPrompt("summarize", { description: "Ask for a summary.", argsSchema: { text: z.string() } }, (given) => ({
    messages: [{ role: "user", content: { type: "text", text: `Summarize: ${given.text}` } }],
  }));
}

function addFaulty(tool) {
  tool("median", "The middle value.", { values: z.array(addend) }, ({ values }) =>
    text(values.sort((a, b) => a - b)[values.length >> 1].toFixed(2)),
  );
  tool("greet", "Greet someone.", { name: z.string(), title: z.string().nullish() }, ({ name, title = "Dr" }) =>
    text(`Hello, ${title.trim()} ${name}`),
  );
  tool("days_from_now", "The date some days after the start of 2026.", { days: z.number().int() }, ({ days }) =>
    text(new Date(Date.UTC(2026, 0, 1 + days)).toISOString()),
  );
  const lines = z.array(z.object({ total: upTo(10000), quantity: upTo(100) }));
  tool("unit_price", "The unit price of each line of an invoice.", { lines }, (given) =>
    text(given.lines.map((line) => BigInt(line.total) / BigInt(line.quantity)).join(", ")),
  );
  const toMetres = { metre: (n) => n, foot: (n) => n * 0.3048, yard: (n) => n * 0.9144 };
  const unit = z.enum(["metre", "foot", "yard", "mile"]);
  tool("convert", "Convert a length to metres.", { value: addend, unit }, (given) =>
    text(toMetres[given.unit](given.value)),
  );
  const wordStats = (given) => {
    const words = given.text.split(/\s+/).filter(Boolean);
    return structured({ words: words.length, longest: words.sort((a, b) => b.length - a.length)[0] });
  };
  tool("word_stats", "Count words and find the longest.", { text: z.string() }, wordStats, {
    words: z.number().int(),
    longest: z.string(),
  });
  tool("render", "Render text in capitals.", { text: z.string(), verbose: z.boolean().optional() }, (given) => {
    if (given.verbose) console.log(`rendering ${given.text.length} characters`);
    return text(given.text.toUpperCase());
  });
  tool("set_log_level", "Set the level of the log.", { level: upTo(100).default(20) }, ({ level }) => {
    if (level > 50) {
      console.error("fatal: no such log level");
      process.exit(2);
    }
    return text(`Level ${level}`);
  });
  const paging = { total: upTo(100), page_size: upTo(100).default(10) };
  tool("count_pages", "Count the pages that some rows fill.", paging, async ({ total, page_size }, { signal }) => {
    let pages = 0;
    for (; pages * page_size < total; pages++) await sleep(1, null, { signal });
    return text(pages);
  });
}

function build() {
  const server = new McpServer({ name: "node-sdk-v1", version: "1.0.0" });
  const tool = (name, description, inputSchema, run, outputSchema) =>
    server.registerTool(name, { description, inputSchema, outputSchema, annotations: { readOnlyHint: true } }, run);
  addCorrect(server, tool);
  if (options.faulty) addFaulty(tool);
  return server;
}

function refuse(response, status, message) {
  response.writeHead(status, { "Content-Type": "application/json" });
  response.end(JSON.stringify({ jsonrpc: "2.0", id: null, error: { code: -32000, message } }));
}

function serveHttp(port) {
  const sessions = new Map();
  const listener = createServer(async (request, response) => {
    const { origin, "mcp-session-id": sessionId } = request.headers;
    if (origin && !/^https?:\/\/(localhost|127\.0\.0\.1)(:\d+)?$/.test(origin)) return refuse(response, 403, "Bad origin");
    if (request.url.split("?")[0] !== "/mcp") return refuse(response, 404, "Not found");
    if (sessionId) {
      if (!sessions.has(sessionId)) return refuse(response, 404, "Session not found");
      return sessions.get(sessionId).handleRequest(request, response);
    }
    // A new transport refuses anything but `initialize` by itself.
    const transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => sessions.set(id, transport),
    });
    transport.onclose = () => sessions.delete(transport.sessionId);
    await build().connect(transport);
    await transport.handleRequest(request, response);
  });
  listener.listen(port, "127.0.0.1", () => console.log(`http://127.0.0.1:${listener.address().port}/mcp`));
}

if (options.http === undefined) {
  const server = build();
  await server.connect(new StdioServerTransport());
  process.stdin.on("end", () => server.close());
} else {
  serveHttp(Number(options.http));
}
