// The agent for Node 20 and later, loaded with --require. It answers the worker on a socket of its own, in the
// format of instrument/messages.py. Its inspector session is in-process, so no port is opened.
"use strict";

function start(settings) {
  const { entryUnit } = require("./places.cjs");
  // A launcher such as npx loads us too, and must not pay for coverage.
  if (settings.units.length && !settings.entries.includes(entryUnit())) return;
  const socket = require("node:net").connect(settings.socket).unref();
  const send = (message) => socket.write(`${JSON.stringify(message)}\n`);
  let [answers, problem, unread] = [{}, "", ""];
  function watchFromNow({ units }) {
    answers = watch({ ...settings, units });
    return {};
  }
  try {
    if (parseInt(process.versions.node) < 20) throw new Error("it needs Node 20 or later");
    answers = settings.units.length ? watch(settings) : { find, watch: watchFromNow };
  } catch (error) {
    problem = String(error);
  }
  socket.on("error", () => {});
  socket.setEncoding("utf8").on("data", (chunk) => {
    const requests = (unread + chunk).split("\n");
    unread = requests.pop();
    for (const request of requests.map((line) => JSON.parse(line))) {
      try {
        send(answers[request.ask](request));
      } catch (error) {
        send({ problem: String(error) });
      }
    }
  });
  send({ runtime: "Node", problem });
  if (answers.take) process.on("exit", () => send(answers.take({ coverage: true })));
}

/** An in-process session answers before `post` returns. */
function openSession() {
  const session = new (require("node:inspector").Session)();
  session.connect();
  const inspect = (method, params) => {
    let answer;
    session.post(method, params, (_, result) => (answer = result));
    return answer;
  };
  return { session, inspect };
}

function find({ words, skipped }) {
  const { placeOf, entryUnit } = require("./places.cjs");
  const { session, inspect } = openSession();
  const [scripts, units, isSkipped] = [[], {}, new RegExp(`^(?:${skipped})$`)];
  session.on("Debugger.scriptParsed", ({ params }) => scripts.push(params));
  inspect("Debugger.enable");
  for (const { scriptId, url } of scripts) {
    const unit = placeOf(url)?.unit;
    const text = unit && !isSkipped.test(unit) && inspect("Debugger.getScriptSource", { scriptId })?.scriptSource;
    if (text) units[unit] = [...words.keys()].filter((n) => units[unit]?.includes(n) || text.includes(words[n]));
  }
  session.disconnect();
  return { units, entry: entryUnit() };
}

function watch({ units, markers, environment }) {
  const { Coverage } = require("./coverage.cjs");
  const { Exceptions } = require("./exceptions.cjs");
  const { outline } = require("./outline.cjs");
  const { Scripts } = require("./scripts.cjs");
  const { Sinks } = require("./sinks.cjs");
  const { session, inspect } = openSession();
  const scripts = new Scripts(inspect, units);
  const coverage = new Coverage(inspect, scripts);
  const exceptions = new Exceptions(session, inspect, scripts);
  const sinks = new Sinks(scripts, markers);
  let settled = false;
  session.on("Debugger.scriptParsed", ({ params }) => {
    if (params.url && !params.url.startsWith("evalmachine.")) scripts.add(params);
    else if (settled) sinks.note("code", inspect("Debugger.getScriptSource", params)?.scriptSource);
  });
  inspect("Debugger.enable");

  function take(request) {
    for (const script of scripts.takeNew()) exceptions.watch(script);
    const reached = request.coverage ? coverage.take() : [];
    if (request.coverage) sinks.watchDatabases();
    return { reached, raised: exceptions.take(), sinks: sinks.take() };
  }

  return {
    take,
    // The server is up, so neither it nor the programs that it starts need see our variables.
    settle() {
      for (const [name, value] of Object.entries(environment)) {
        if (value === null) delete process.env[name];
        else process.env[name] = value;
      }
      settled = true;
      exceptions.resume();
      return take({ coverage: true });
    },
    rewind() {
      coverage.rewind();
      return {};
    },
    outline({ known }) {
      const sources = scripts.sources().filter((source) => !known.includes(source.name));
      return { files: sources.map((source) => outline(source, coverage.functions.get(source.name) ?? [])) };
    },
  };
}

if (process.env.GAUNTLET_FARM_AGENT && require("node:worker_threads").isMainThread) {
  start(JSON.parse(process.env.GAUNTLET_FARM_AGENT));
}
