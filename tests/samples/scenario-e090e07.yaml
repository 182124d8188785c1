# Calls that "gauntlet-farm-mock" carried out. Run them with: gauntlet-farm storm --scenario FILE ..., or with fuzz.
# setup is made once in each session. ${tag} is new in each session, and ${n} in each turn.
format: 1

calls:
  - tool: echo
    args: {"text": "Hello, world"}
  - tool: slow
    args: {}
  - tool: divide
    args: {"a": 2, "b": 2}
  - tool: fragile
    args: {"text": "Hello, world"}

# gates:                         # For each row.
#   p95_ms: 250
#   error_rate_pct: 1

# stages:                        # Calls per second, whatever the server does.
#   - {secs: 10, rate: 0, to: 100}
#   - {secs: 30, rate: 100}
