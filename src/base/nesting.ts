/** The most levels of lists and maps in any YAML or JSON input. Walking deeper input could overflow the stack. */
export const MAX_NESTING = 32;
export const TOO_DEEP = `nested more than ${MAX_NESTING} levels deep`;

/** Checks a result of `JSON.parse`, which accepts any depth. */
export function nestsTooDeep(value: unknown, levels = MAX_NESTING): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return levels === 0 || Object.values(value).some((item) => nestsTooDeep(item, levels - 1));
}
