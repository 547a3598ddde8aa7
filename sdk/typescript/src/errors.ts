import type { Code } from "./generated.js";

/** A refusal or a failure that the server has stated. */
export class RemitError extends Error {
  constructor(
    message: string,
    readonly status: number,
    readonly code: Code,
    /** `field` names a bad field. */
    readonly details: Record<string, unknown> = {},
  ) {
    super(message);
    this.name = new.target.name;
  }
}

export class InvalidInputError extends RemitError {}
export class UnauthorizedError extends RemitError {}
export class ForbiddenError extends RemitError {}
export class NotFoundError extends RemitError {}
export class ConflictError extends RemitError {}
export class RateLimitError extends RemitError {}
/** The server or its database did not answer, even after retries. `status` is 0 if nothing answered. */
export class UnavailableError extends RemitError {}

const BY_STATUS: Record<number, typeof RemitError> = {
  400: InvalidInputError,
  401: UnauthorizedError,
  403: ForbiddenError,
  404: NotFoundError,
  409: ConflictError,
  413: InvalidInputError,
  429: RateLimitError,
  502: UnavailableError,
  503: UnavailableError,
  504: UnavailableError,
};

export function errorOf(status: number, body: string): RemitError {
  const Kind = BY_STATUS[status] ?? RemitError;
  try {
    const { message, code, details } = JSON.parse(body).error;
    return new Kind(message, status, code, details);
  } catch {
    // Something between here and Remit has answered.
    const code = Kind === UnavailableError ? "agent_runtime_unavailable" : "internal";
    return new Kind(`HTTP ${status}: ${body.slice(0, 200)}`, status, code);
  }
}

export function unanswered(url: string, cause: unknown): UnavailableError {
  const error = new UnavailableError(`${url} did not answer: ${String(cause)}`, 0, "agent_runtime_unavailable");
  return Object.assign(error, { cause });
}
