/** Input that a person must mend. The message says what is wrong and where; it is shown with no stack trace. */
export class InputError extends Error {}

export function messageOf(error: unknown): string {
  // Node reports a failure to reach each of a host's addresses as one error with no message.
  if (error instanceof AggregateError && !error.message) return messageOf(error.errors[0]);
  return error instanceof Error ? error.message : String(error);
}

export function codeOf(error: unknown): unknown {
  return error instanceof Error && "code" in error ? error.code : undefined;
}
