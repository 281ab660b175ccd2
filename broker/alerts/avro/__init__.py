"""A compiled Avro reader that takes only the fields that a `Layout` names and skips the rest.

`compiler` turns a writer's schema into a program, `framing` finds each message's schema and body,
`machine` runs the program over the body, and `reader` drives the three over a batch of messages.
"""
