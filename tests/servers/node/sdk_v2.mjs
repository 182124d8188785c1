// A correct server on @modelcontextprotocol/server: 2026-07-28, and the legacy revisions without sessions.
//
//     node sdk_v2.mjs [--http PORT] [--faulty]
//
// Stdio by default. Port 0 picks one, and the URL is the first line of standard output.
// `--faulty` adds these tools, whose bugs all sit behind validation:
//
// | Tool         | Kind           | Trigger                           | Bug                              |
// |--------------|----------------|-----------------------------------|----------------------------------|
// | highest      | internal-error | {"scores": []}                    | reduce of an empty array         |
// | list_tags    | internal-error | {"post": {"tags": null}}          | null is not iterable             |
// | format_time  | internal-error | {"epoch_ms": 9000000000000000}    | Invalid time value               |
// | ruler        | internal-error | {"from": 2, "to": 1}              | a reversed range, given to repeat |
// | make_link    | internal-error | {"query": "\ud800"}               | URI malformed                    |
// | success_rate | output-schema  | {"passed": 0, "failed": 0}        | 0 / 0 is not a number            |
// | export_rows  | protocol       | {"format": "xml"}                 | console.log (stdio only)         |
// | schedule     | crash          | {"job": {"name": "a"}}            | a rejection that nothing handles |
// | take_permits | hang           | {"count": 9}                      | waits for more than there are    |

import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { localhostOriginValidation, toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler, McpServer, ResourceTemplate } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const { values: options } = parseArgs({ options: { http: { type: "string" }, faulty: { type: "boolean" } } });

const CAPITALS = new Map(Object.entries({ france: "Paris", japan: "Tokyo", kenya: "Nairobi" }));
const between = (least, most) => z.int().min(least).max(most);
const bounded = z.number().min(-1e12).max(1e12);

// `run` returns text, or an object for `structuredContent`.
const CORRECT = {
  echo: { description: "Return the text unchanged.", input: { text: z.string() }, run: ({ text }) => text },
  add: {
    description: "Add two numbers.",
    input: { a: bounded, b: bounded },
    output: { sum: z.number() },
    run: ({ a, b }) => ({ sum: a + b }),
  },
  sleep: {
    description: "Wait for some milliseconds.",
    input: { ms: between(0, 200).default(10) },
    run: ({ ms }) => sleep(ms, `Slept ${ms} ms`),
  },
  lookup: {
    description: 'Look up the capital of a country, such as "france" or "japan".',
    input: { key: z.string() },
    run({ key }) {
      if (CAPITALS.has(key)) return CAPITALS.get(key);
      throw new Error(`Key "${key}" not found`);
    },
  },
  quote: {
    description: "Quote an order.",
    input: {
      order: z.object({
        items: z.array(z.object({ sku: z.string().min(1).max(20), quantity: between(1, 100) })).min(1).max(20),
        delivery: z.discriminatedUnion("kind", [
          z.object({ kind: z.literal("courier"), speed: z.enum(["standard", "express"]) }),
          z.object({ kind: z.literal("pickup"), store: between(1, 99) }),
        ]),
        note: z.string().nullish(),
      }),
    },
    run: ({ order }) => `${order.items.reduce((sum, item) => sum + item.quantity, 0)} items by ${order.delivery.kind}`,
  },
  clear_cache: { description: "Empty the cache.", input: {}, annotations: { destructiveHint: true }, run: () => "Cleared" },
};

const FAULTY = {
  highest: {
    description: "The highest score.",
    input: { scores: z.array(bounded) },
    run: ({ scores }) => `${scores.reduce((a, b) => Math.max(a, b))}`,
  },
  list_tags: {
    description: "List a post's tags once each.",
    input: { post: z.object({ tags: z.array(z.string()).nullish() }) },
    run: ({ post: { tags = [] } }) => [...new Set([...tags])].join(", "),
  },
  format_time: {
    description: "Format a Unix time.",
    input: { epoch_ms: z.int() },
    run: ({ epoch_ms }) => new Date(epoch_ms).toISOString(),
  },
  ruler: {
    description: "Draw a line between two columns.",
    input: { from: between(0, 80).default(0), to: between(0, 80).default(80) },
    run: ({ from, to }) => "-".repeat(to - from),
  },
  make_link: {
    description: "Make a link to a search.",
    input: { query: z.string() },
    run: ({ query }) => `/search?q=${encodeURIComponent(query)}`,
  },
  success_rate: {
    description: "The share of runs that passed.",
    input: { passed: between(0, 1000), failed: between(0, 1000).default(0) },
    output: { rate: z.number() },
    run: ({ passed, failed }) => ({ rate: passed / (passed + failed) }),
  },
  export_rows: {
    description: "Export the rows.",
    input: { format: z.enum(["csv", "json", "xml"]) },
    run({ format }) {
      if (format === "xml") console.log("xml export is deprecated");
      return `0 rows as ${format}`;
    },
  },
  schedule: {
    description: "Schedule a job.",
    input: { job: z.object({ name: z.string(), retry: z.object({ times: between(0, 5) }).optional() }) },
    run({ job }) {
      const enqueue = async () => job.retry.times;
      enqueue();
      return sleep(1, "Scheduled");
    },
  },
  take_permits: {
    description: "Take permits from the pool, then give them back.",
    input: { count: between(1, 10).default(1) },
    run: ({ count }) => new Promise((resolve) => count <= 8 && resolve(`Took ${count}`)),
  },
};

function register(server, name, { description, input, output, annotations = { readOnlyHint: true }, run }) {
  const config = { description, annotations, inputSchema: z.object(input), outputSchema: output && z.object(output) };
  server.registerTool(name, config, async (given) => {
    const value = await run(given);
    if (!output) return { content: [{ type: "text", text: value }] };
    return { content: [{ type: "text", text: JSON.stringify(value) }], structuredContent: value };
  });
}

function build() {
  const server = new McpServer({ name: "node-sdk-v2", version: "1.0.0" });
  for (const [name, tool] of Object.entries({ ...CORRECT, ...(options.faulty && FAULTY) })) register(server, name, tool);
  const page = (uri, text) => ({ contents: [{ uri: uri.href, text }] });
  server.registerResource("about", "test://about", {}, (uri) => page(uri, "A test server."));
  server.registerResource(
    "greeting",
    new ResourceTemplate("test://greetings/{name}", { list: undefined }),
    {},
    (uri, { name }) => page(uri, `Hello, ${name}!`),
  );
  server.registerPrompt(
    "summarize",
    { description: "Ask for a summary.", argsSchema: z.object({ text: z.string() }) },
    ({ text }) => ({ messages: [{ role: "user", content: { type: "text", text: `Summarize: ${text}` } }] }),
  );
  return server;
}

if (options.http === undefined) {
  serveStdio(build);
} else {
  const originIsLocal = localhostOriginValidation();
  const handle = toNodeHandler(createMcpHandler(build));
  const listener = createServer((request, response) => {
    if (request.url.split("?")[0] !== "/mcp") response.writeHead(404).end();
    else if (originIsLocal(request, response)) handle(request, response);
  });
  listener.listen(Number(options.http), "127.0.0.1", () => {
    console.log(`http://127.0.0.1:${listener.address().port}/mcp`);
  });
}
