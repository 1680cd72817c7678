openapi: 3.1.0
info:
  title: idmint
  version: v1
  description: >-
    Issues IDs that are never repeated within a keyspace. Any node accepts any call. IDs are always strings, because
    a JSON number would lose digits. An unknown or repeated parameter is refused. Every answer has
    `Cache-Control: no-store`. Retry only the status 503 and the reason RATE_LIMITED.
    A retry never causes a duplicate.
servers:
  - url: http://127.0.0.1:7071
    description: A local server with the default settings.
# A server without --tokens needs no credential.
security:
  - {}
  - bearer: []
  - basic: []

paths:
  /v1/keyspaces/{keyspace}/ids:
    post:
      operationId: next
      summary: Issues IDs of any kind.
      description: It takes no body.
      parameters:
        - $ref: "#/components/parameters/keyspace"
        - name: count
          in: query
          description: >-
            How many IDs. A Snowflake keyspace gives at most what its layout can supply in two seconds. A token with
            a rate may ask for at most that many.
          schema: { type: integer, minimum: 1, maximum: 100000, default: 1 }
        - $ref: "#/components/parameters/shard_key"
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/date"
        - $ref: "#/components/parameters/format"
        - name: Idempotency-Key
          in: header
          description: >-
            Your own name for what is being numbered: 1 to 255 printable ASCII characters, bare or in double quotes.
            The same key in the same scope gets the same IDs. A gapless keyspace requires it, a scoped one allows it,
            and all others refuse it.
          schema: { type: string, minLength: 1 }
      responses:
        "200":
          description: Exactly as many IDs as were asked for.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Ids" }
            text/plain:
              schema: { type: string, description: One ID on each line. }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/Unauthenticated" }
        "403": { $ref: "#/components/responses/NotAllowed" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409":
          description: The keyspace cannot issue this, for example because it is used up or retired.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Failure" }
        "422":
          description: The idempotency key was first used with another count, date or shard.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Failure" }
        "429":
          description: A limit is reached, such as the caller's rate, or that on scopes or on receipts.
          headers:
            Retry-After:
              description: In seconds. It is sent only with the reason RATE_LIMITED.
              schema: { type: integer }
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Failure" }
        "503": { $ref: "#/components/responses/Unavailable" }
        default: { $ref: "#/components/responses/Other" }

  /v1/keyspaces/{keyspace}/current:
    get:
      operationId: current
      summary: Gives the last ID that a sequence or a {counter} has issued.
      description: It issues no ID. A scrambled keyspace refuses it.
      parameters:
        - $ref: "#/components/parameters/keyspace"
        - $ref: "#/components/parameters/shard_key"
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/date"
        - $ref: "#/components/parameters/format"
      responses:
        "200":
          description: The last ID, if there is one.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Current" }
            text/plain:
              schema: { type: string, description: "The ID, or an empty line." }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/Unauthenticated" }
        "403": { $ref: "#/components/responses/NotAllowed" }
        "404": { $ref: "#/components/responses/NotFound" }
        "503": { $ref: "#/components/responses/Unavailable" }
        default: { $ref: "#/components/responses/Other" }

  /v1/keyspaces/{keyspace}/ids/{id}:
    get:
      operationId: decode
      summary: Takes an ID apart.
      parameters:
        - $ref: "#/components/parameters/keyspace"
        - name: id
          in: path
          required: true
          description: An ID that the keyspace can have issued.
          schema: { type: string, minLength: 1 }
        - $ref: "#/components/parameters/format"
      responses:
        "200":
          description: The fields that the ID's format has.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/DecodedId" }
            text/plain:
              schema: { type: string, description: 'One field on each line, as "name: value".' }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/Unauthenticated" }
        "403": { $ref: "#/components/responses/NotAllowed" }
        "404": { $ref: "#/components/responses/NotFound" }
        "503": { $ref: "#/components/responses/Unavailable" }
        default: { $ref: "#/components/responses/Other" }

  /healthz:
    get:
      operationId: health
      summary: Says that the process is alive.
      security: []
      responses:
        "200":
          description: It is alive.
          content:
            text/plain:
              schema: { type: string, const: "ok\n" }

  /readyz:
    get:
      operationId: readiness
      summary: Says whether the node should get calls.
      security: []
      responses:
        "200":
          description: It can issue IDs.
          content:
            text/plain:
              schema: { type: string, const: "ready\n" }
        "503":
          description: It is starting, stopping or frozen, or it has neither a store nor reserved IDs.
          content:
            text/plain:
              schema: { type: string, const: "not ready\n" }

components:
  securitySchemes:
    bearer:
      type: http
      scheme: bearer
      description: A token from the server's tokens file.
    basic:
      type: http
      scheme: basic
      description: Any user name, and a token as the password.

  parameters:
    keyspace:
      name: keyspace
      in: path
      required: true
      description: The keyspace's name. Every cluster starts with the Snowflake keyspace "default".
      schema: { type: string, minLength: 1, maxLength: 64 }
    shard_key:
      name: shard_key
      in: query
      description: >-
        A whole number from 0 to 2^63 - 1. A template with a {shard} field requires it, and all other keyspaces
        refuse it.
      schema: { type: string, pattern: "^[0-9]+$" }
    scope:
      name: scope
      in: query
      description: >-
        Picks one of a scoped keyspace's counters: 1 to 128 bytes of text without control characters. A scoped
        keyspace requires it, and all others refuse it.
      schema: { type: string, minLength: 1, maxLength: 128 }
    date:
      name: date
      in: query
      description: For a template with a date and a {counter}, the document's own date.
      schema: { type: string, format: date }
    format:
      name: format
      in: query
      description: >-
        Without it the answer is JSON, unless the header Accept starts with text/plain. Errors are always JSON.
      schema: { type: string, enum: [json, text] }

  responses:
    Invalid:
      description: The request is malformed, or does not fit the keyspace.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Failure" }
    Unauthenticated:
      description: The token or the certificate is missing or unknown.
      headers:
        WWW-Authenticate:
          required: true
          schema: { type: string }
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Failure" }
    NotAllowed:
      description: The caller may not do this, or the request comes from a page of another site.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Failure" }
    NotFound:
      description: There is no such keyspace. Using a keyspace never creates it.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Failure" }
    Unavailable:
      description: This node cannot answer now. Try again, or try another node.
      headers:
        Retry-After:
          required: true
          description: In seconds.
          schema: { type: integer }
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Failure" }
    Other:
      description: Any other failure, such as damaged state.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Failure" }

  schemas:
    Ids:
      type: object
      required: [ids]
      properties:
        ids:
          type: array
          minItems: 1
          items: { type: string }
    Current:
      type: object
      required: [id]
      properties:
        id:
          type: [string, "null"]
          description: It is null if no ID was issued, or none in the period.
    DecodedId:
      type: object
      description: A scrambled keyspace shows index, counter and sequence only to a caller with admin rights.
      required: [kind]
      properties:
        kind: { type: string, enum: [snowflake, sequence, code, uuid] }
        time: { type: string, description: "The start of the tick or period, in ISO 8601." }
        datacenter: { type: integer }
        worker: { type: integer, description: "A Snowflake ID's worker field, or a code's {infix}." }
        sequence: { type: integer, description: "A Snowflake ID's sequence field, or a code's {serial}." }
        fallback: { type: boolean, description: Whether a node without its own worker ID issued it. }
        index: { type: string, description: "A sequence's position from 0, in decimal." }
        counter: { type: string, description: "A code's {counter}, in decimal." }
        shard: { type: integer }
        scope: { type: string }
        version: { type: integer, description: A UUID's version. }
    Failure:
      type: object
      required: [error]
      properties:
        error:
          type: object
          required: [code, reason, message]
          properties:
            code:
              type: string
              description: The name of the gRPC status.
              enum:
                - INVALID_ARGUMENT
                - UNAUTHENTICATED
                - PERMISSION_DENIED
                - NOT_FOUND
                - ALREADY_EXISTS
                - FAILED_PRECONDITION
                - OUT_OF_RANGE
                - RESOURCE_EXHAUSTED
                - CANCELLED
                - INTERNAL
                - DATA_LOSS
                - UNAVAILABLE
                - DEADLINE_EXCEEDED
            reason:
              type: string
              description: It is more specific than the code, such as KEYSPACE_EXHAUSTED. Later releases may add reasons.
            message: { type: string, description: An explanation for people. }
            retryAfterMs:
              type: integer
              description: With RATE_LIMITED, how many milliseconds it takes until the caller's rate allows this call.
