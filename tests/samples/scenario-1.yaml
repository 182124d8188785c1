# Format 1, with every key. Later releases must read this file whole, so it never changes.
format: 1
sessions: shared
arrivals: poisson
feeds:
  people: scenario-1.csv
calls:
  - tool: echo
    weight: 3
    args:
      text: ${people.id} is ${people.name}
    expect:
      contains: ${people.name}
      matches: ^\d+ is
    gates: {p95_ms: 2000}
  - tool: echo
    name: version
    args: {text: 1.10}
  - tool: divide
    name: by zero
    args: {b: 0}
    generate: true
    expect: {error: true}
  - resource: mock://about
  - prompt: summarize
    args: {text: 2026-01-01}
  - name: halve
    weight: 2
    think_ms: [0, 2]
    steps:
      - tool: divide
        args: {a: "${people.balance}", b: 2}
        save: {half: json.quotient}
      - tool: divide
        name: back
        args: {a: "${half}", b: 0.5}
        think_ms: 1
        expect:
          equals: {json.quotient: "${people.balance}"}
gates:
  p99_ms: 4000
  error_rate_pct: 0
  rows:
    halve/back: {p95_ms: 3000}
stages:
  - {secs: 0.5, rate: 0, to: 88}
  - {secs: 0.5, rate: 88}
answers:
  elicitation: {confirm: true}
  sampling: Fine.
  roots/list:
    roots: [{uri: "file:///data", name: data}]
