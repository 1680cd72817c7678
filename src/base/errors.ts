/** Every reason for a refusal, with the gRPC status that carries it. */
const CODE_OF_REASON = {
  INVALID_NAME: 'INVALID_ARGUMENT',
  INVALID_COUNT: 'INVALID_ARGUMENT',
  INVALID_ID: 'INVALID_ARGUMENT',
  INVALID_DEFINITION: 'INVALID_ARGUMENT',
  INVALID_REQUEST: 'INVALID_ARGUMENT',
  INVALID_DATE: 'INVALID_ARGUMENT',
  INVALID_SCOPE: 'INVALID_ARGUMENT',
  INVALID_IDEMPOTENCY_KEY: 'INVALID_ARGUMENT',
  IDEMPOTENCY_KEY_REUSED: 'INVALID_ARGUMENT',
  WRONG_KIND: 'INVALID_ARGUMENT',
  KEYSPACE_NOT_FOUND: 'NOT_FOUND',
  KEYSPACE_EXISTS: 'ALREADY_EXISTS',
  KEYSPACE_RETIRED: 'FAILED_PRECONDITION',
  KEYSPACE_USED: 'FAILED_PRECONDITION',
  IMMUTABLE_SETTING: 'FAILED_PRECONDITION',
  ADVANCE_UNCONFIRMED: 'FAILED_PRECONDITION',
  DATABASE_UNKNOWN: 'FAILED_PRECONDITION',
  COUNTER_UNUSABLE: 'FAILED_PRECONDITION',
  COUNTER_BEHIND: 'FAILED_PRECONDITION',
  COUNTER_IN_USE: 'FAILED_PRECONDITION',
  NOT_SET_UP: 'FAILED_PRECONDITION',
  PERIOD_CLOSED: 'FAILED_PRECONDITION',
  NOT_UPGRADED: 'FAILED_PRECONDITION',
  NEWER_FORMAT: 'FAILED_PRECONDITION',
  CLIENT_CLOSED: 'FAILED_PRECONDITION',
  KEYSPACE_EXHAUSTED: 'OUT_OF_RANGE',
  PERIOD_FULL: 'OUT_OF_RANGE',
  LIMIT_REACHED: 'RESOURCE_EXHAUSTED',
  RATE_LIMITED: 'RESOURCE_EXHAUSTED',
  TOO_MANY_SCOPES: 'RESOURCE_EXHAUSTED',
  RECEIPTS_FULL: 'RESOURCE_EXHAUSTED',
  NO_CREDENTIAL: 'UNAUTHENTICATED',
  NOT_ALLOWED: 'PERMISSION_DENIED',
  STORE_UNAVAILABLE: 'UNAVAILABLE',
  DATABASE_UNAVAILABLE: 'UNAVAILABLE',
  NODE_UNREACHABLE: 'UNAVAILABLE',
  WRONG_CLUSTER: 'UNAVAILABLE',
  CLOCK_BEHIND: 'UNAVAILABLE',
  BUSY: 'UNAVAILABLE',
  BUFFER_EMPTY: 'UNAVAILABLE',
  STARTING: 'UNAVAILABLE',
  STOPPING: 'UNAVAILABLE',
  FROZEN: 'UNAVAILABLE',
  DAMAGED_STATE: 'DATA_LOSS',
  DEADLINE_EXCEEDED: 'DEADLINE_EXCEEDED',
  CANCELLED: 'CANCELLED',
  INTERNAL: 'INTERNAL',
} as const;

export type ErrorReason = keyof typeof CODE_OF_REASON;
export type ErrorCode = (typeof CODE_OF_REASON)[ErrorReason];

export class IdmintError extends Error {
  override readonly name: string = 'IdmintError';
  /** The name of the gRPC status. Only `UNAVAILABLE` and the reason `RATE_LIMITED` are worth a retry. */
  readonly code: ErrorCode;
  /** With `RATE_LIMITED`: how long until the caller's rate allows this call. */
  declare readonly retryAfterMs?: number;

  constructor(
    /** It is more specific than `code`, and just as stable. */
    readonly reason: ErrorReason,
    message: string,
    options?: { cause?: unknown; retryAfterMs?: number },
  ) {
    super(message, options);
    this.code = CODE_OF_REASON[reason];
    if (options?.retryAfterMs) this.retryAfterMs = options.retryAfterMs;
  }
}

export function isErrorReason(text: unknown): text is ErrorReason {
  return typeof text === 'string' && Object.hasOwn(CODE_OF_REASON, text);
}

/** The error for settings that do not describe a valid keyspace. */
export function invalidDefinition(message: string): IdmintError {
  return new IdmintError('INVALID_DEFINITION', message);
}

/** Whether a call for fewer IDs might succeed. */
export function asksTooMuch({ code, reason }: IdmintError): boolean {
  return code === 'OUT_OF_RANGE' || reason === 'INVALID_COUNT' || reason === 'RATE_LIMITED';
}

export function isDamage(error: unknown): error is IdmintError {
  return error instanceof IdmintError && error.reason === 'DAMAGED_STATE';
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function toIdmintError(error: unknown): IdmintError {
  return error instanceof IdmintError
    ? error
    : new IdmintError('INTERNAL', messageOf(error), { cause: error });
}

/** A user's text, made safe and short enough for a one-line message. */
export function quote(text: string): string {
  return JSON.stringify(text.length > 100 ? `${text.slice(0, 100)}...` : text);
}

/** Runs `action`, and names `subject` in its error. */
export function about<T>(subject: string, action: () => T): T {
  try {
    return action();
  } catch (error) {
    const { reason, message } = toIdmintError(error);
    throw new IdmintError(reason, message.startsWith(subject) ? message : `${subject}: ${message}`);
  }
}
